// Under the pointer, a chart reads out the nearest point of each of its curves. A finger hides what it
// touches, so its reading stays after it lifts, until the next touch elsewhere.
for (const figure of document.querySelectorAll("figure")) {
  const [svg, readout] = [figure.querySelector("svg"), figure.querySelector(".readout")];
  const read = (event) => {
    const box = svg.getBoundingClientRect();
    const x = ((event.clientX - box.left) / box.width) * svg.viewBox.baseVal.width;
    const lines = [...svg.querySelectorAll("g")].reverse().map((curve) => {
      const [, reading] = JSON.parse(curve.dataset.readings).reduce((a, b) => (Math.abs(b[0] - x) < Math.abs(a[0] - x) ? b : a));
      return element("div", `key ${curve.classList}`, curve.dataset.label && `${curve.dataset.label}: `, reading);
    });
    readout.replaceChildren(...lines);
  };
  svg.addEventListener("pointerdown", read);
  svg.addEventListener("pointermove", read);
  svg.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && readout.replaceChildren());
  document.addEventListener("pointerdown", (event) => svg.contains(event.target) || readout.replaceChildren());
}
