// Given two PNGs in base64, returns the share of their drawn pixels that differ. Pixels that have
// the page's background colour in both do not count, so an almost empty screen cannot pass easily.
async (pictures) => {
  const TOLERANCE = 24; // of 255, for anti-aliasing

  async function pixelsOf(base64) {
    const picture = await createImageBitmap(await (await fetch(`data:image/png;base64,${base64}`)).blob());
    const canvas = new OffscreenCanvas(picture.width, picture.height).getContext("2d");
    canvas.drawImage(picture, 0, 0);
    return new Uint32Array(canvas.getImageData(0, 0, picture.width, picture.height).data.buffer);
  }
  const differ = (a, b) =>
    a !== b && [0, 8, 16].some((at) => Math.abs(((a >> at) & 255) - ((b >> at) & 255)) > TOLERANCE);

  const [live, ours] = await Promise.all(pictures.map(pixelsOf));
  const counts = new Map();
  for (let i = 0; i < live.length; i += 97) counts.set(live[i], (counts.get(live[i]) ?? 0) + 1);
  const [[background]] = [...counts].sort((a, b) => b[1] - a[1]);
  let [drawn, different] = [0, 0];
  for (let i = 0; i < live.length; i++) {
    const isDifferent = differ(live[i], ours[i]);
    different += isDifferent;
    drawn += isDifferent || differ(live[i], background);
  }
  return drawn && different / drawn;
}
