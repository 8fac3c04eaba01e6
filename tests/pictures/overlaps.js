// @ts-check
// Evaluates to the labels on the page that overlap another, or that leave their picture.
Array.from(document.querySelectorAll("svg")).flatMap((/** @type {SVGSVGElement} */ svg) => {
  const sheet = svg.getBoundingClientRect();
  const labels = Array.from(svg.querySelectorAll("text"), (text) => ({ text: text.textContent, box: text.getBoundingClientRect() }));
  /** A box is a little taller than its letters. @type {(a: DOMRect, b: DOMRect) => boolean} */
  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom - 2 && b.top < a.bottom - 2;
  return labels.flatMap(({ text, box }, index) => {
    const others = labels.slice(index + 1).filter((other) => overlap(box, other.box)).map((other) => other.text);
    if (box.left < sheet.left || box.right > sheet.right || box.bottom > sheet.bottom) others.push("the edge");
    return others.map((other) => `${svg.querySelector("title")?.textContent}: ${text} and ${other}`);
  });
});
