// Reads the DOM through the browser's own accessors. Components override `childNodes` and its
// kin, and a form's fields hide the form's properties of the same name.

const uncurry = (method) => Function.prototype.call.bind(method);
const getter = (type, name) => uncurry(Object.getOwnPropertyDescriptor(type.prototype, name).get);

const typeOf = getter(Node, "nodeType");
const parentOf = getter(Node, "parentNode");
const textOf = getter(Node, "textContent");
const firstChildOf = getter(Node, "firstChild");
const nextSiblingOf = getter(Node, "nextSibling");
const tagOf = getter(Element, "localName");
const namespaceOf = getter(Element, "namespaceURI");
const openShadowOf = getter(Element, "shadowRoot");
const rootOf = uncurry(Node.prototype.getRootNode);
const attribute = uncurry(Element.prototype.getAttribute);
const attributeNames = uncurry(Element.prototype.getAttributeNames);
const matches = uncurry(Element.prototype.matches);
const boxOf = uncurry(Element.prototype.getBoundingClientRect);
const hasBox = uncurry(Element.prototype.checkVisibility);
const assignedTo = uncurry(HTMLSlotElement.prototype.assignedNodes);
const selectInDocument = uncurry(Document.prototype.querySelectorAll);
const selectInShadow = uncurry(DocumentFragment.prototype.querySelectorAll);
const clientRectsOf = uncurry(Element.prototype.getClientRects);
const contains = uncurry(Node.prototype.contains);
const elementsNamed = Document.prototype.getElementsByTagName.bind(document);
const theRoot = getter(Document, "documentElement").bind(null, document);
const theHead = getter(Document, "head").bind(null, document);
const theBody = getter(Document, "body").bind(null, document);

const isElement = (node) => typeOf(node) === Node.ELEMENT_NODE;
const isText = (node) => typeOf(node) === Node.TEXT_NODE;
const isHtml = (element) => namespaceOf(element) === "http://www.w3.org/1999/xhtml";
const wordSet = (words) => new Set(words.trim().split(/\s+/));

const shadowRoots = new Map(); // host → root, closed ones too
const shadowOf = (element) => shadowRoots.get(element) ?? openShadowOf(element);
const allRoots = () => [document, ...[...shadowRoots.values()].filter((root) => root.isConnected)];

/** Returns the elements of the document, or of one shadow tree, that match a selector. */
const select = (root, selector) => [
  ...(root === document ? selectInDocument : selectInShadow)(root, selector),
];

/** Returns the elements that match, in the document and in every shadow tree. */
const selectAll = (selector) => allRoots().flatMap((root) => select(root, selector));

function childrenOf(node) {
  const children = [];
  for (let child = firstChildOf(node); child; child = nextSiblingOf(child)) children.push(child);
  return children;
}

/** Returns an element's children as they are displayed: shadow trees in place, and slots filled. */
function displayedChildren(element) {
  const assigned = element instanceof HTMLSlotElement ? assignedTo(element) : [];
  return assigned.length ? assigned : childrenOf(shadowOf(element) ?? element);
}
