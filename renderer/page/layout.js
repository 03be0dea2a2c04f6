// Tells the Markdown writer how each element is laid out, where its tag would mislead.

const PHRASING = wordSet(`a abbr b bdi button cite code data del em i img ins kbd label mark q s samp
  small span strong sub sup time u var`);
const BLOCK_TAGS = new Set([...CLOSES_A_PARAGRAPH, ...TABLE_PARTS, "body", "legend"]);
const OPAQUE = wordSet("canvas head iframe math nav script select style svg textarea video");
// A visitor opens these with one click, so their text is content even while they are closed.
const PANEL = '[role="tabpanel"], [role="region"]';
const TABLE_DISPLAYS = { table: "table", "inline-table": "table", "table-row": "row", "table-cell": "cell" };

const hasSideSpace = (style, ...sides) =>
  sides.some((side) => parseFloat(style[`margin${side}`]) + parseFloat(style[`padding${side}`]) > 2);

/** Returns "block", "spaced" (on a line, but apart), "inline", "code" or a part of a table. */
function layoutOf(node, style, display, around, previous) {
  if (display === "contents") return "inline";
  if (display === "inline") {
    const isApart = previous && (hasSideSpace(style, "Left") || hasSideSpace(previous, "Right"));
    return isApart ? "spaced" : "inline";
  }
  if (display in TABLE_DISPLAYS && !TABLE_PARTS.has(node.tag) && node.tag !== "table") return TABLE_DISPLAYS[display];
  const isOnALine =
    display.startsWith("inline") || (PHRASING.has(node.tag) && (around.isRow || style.float !== "none"));
  if (isOnALine) {
    // Headlines are split into letters to animate them, and a first letter may float.
    const isLetter = node.children.length === 1 && /^\p{L}$/u.test(node.children[0]);
    return isLetter && !around.isRow && !hasSideSpace(style, "Left", "Right") ? "inline" : "spaced";
  }
  if (around.inCode || style.whiteSpaceCollapse === "collapse") return "block";
  return /mono/i.test(style.fontFamily) ? "code" : "lines";
}

// A shop's old price is mostly struck out by a style, and would read as the current one.
const isStruckOut = ({ tag }, style) =>
  (PHRASING.has(tag) || tag === "p" || tag === "div") && style.textDecorationLine.includes("line-through");

/** Sets `layout` on the nodes under `parent`. Returns whether any element there is visible. */
function noteLayouts(parent, around = {}) {
  let [anyVisible, previous] = [false, null];
  for (const node of parent.children) {
    if (typeof node === "string" || !node.element) {
      if (typeof node !== "string") anyVisible = noteLayouts(node, around) || anyVisible;
      previous = null;
      continue;
    }
    const style = getComputedStyle(node.element);
    const { display } = style;
    const isHidden = display === "none" || (!around.inPanel && style.visibility !== "visible");
    const isPanel = isHidden && matches(node.element, PANEL);
    const isDecoration = around.isDecoration || node.attributes.get("aria-hidden") === "true";
    if ((display === "none" || (isDecoration && style.opacity === "0")) && !isPanel) {
      node.layout = "none";
      continue;
    }
    const layout = isPanel ? "block" : layoutOf(node, style, display, around, previous);
    const inside = {
      inCode: around.inCode || layout === "code" || node.tag === "pre",
      isDecoration,
      inPanel: around.inPanel || isPanel,
      isRow: display === "contents" ? around.isRow : display.endsWith("flex") && style.flexDirection.startsWith("row"),
    };
    const showsContent = !OPAQUE.has(node.tag) && noteLayouts(node, inside);
    const isVisible = !isHidden || isPanel || showsContent;
    if (!isVisible) node.layout = "none";
    else if (layout !== (BLOCK_TAGS.has(node.tag) ? "block" : "inline")) node.layout = layout;
    if (isStruckOut(node, style)) node.children = ["\0<s>\0", ...node.children, "\0</s>\0"];
    anyVisible ||= isVisible;
    previous = display === "inline" && !around.inCode ? style : null;
  }
  return anyVisible;
}
