const isDark = () =>
  document.body.dataset.jpThemeLight === "false" || document.body.dataset.vscodeThemeKind === "vscode-dark";

async function embed(host, spec) {
  if (!globalThis.bayesloomEmbed) {
    await new Promise((resolve) => addEventListener("bayesloom-vega", resolve, { once: true }));
  }
  const theme = isDark() ? "dark" : undefined;
  const config = { background: isDark() ? "#111" : "#fff" };
  return bayesloomEmbed(host, spec, { actions: false, renderer: "canvas", theme, tooltip: { theme }, config });
}

/** The data value under the pointer, on one of the chart's own axes. */
function under(view, event, axis) {
  const corner = view.container().querySelector("canvas").getBoundingClientRect();
  const [left, top] = view.origin();
  const pixel =
    axis === "x"
      ? event.clientX - corner.left - left - view.padding().left
      : event.clientY - corner.top - top - view.padding().top;
  return view.scale(axis).invert?.(pixel) ?? null;
}

function reportPicks({ view, vgSpec }, model) {
  const has = (list, name) => vgSpec[list]?.some((entry) => entry.name === name);
  const at = (event, axis) => (has("scales", axis) ? under(view, event, axis) : null);
  view.addEventListener("pointerdown", (down, item) => {
    if (!item?.datum || item.mark.role !== "mark") return;
    const pick = { event: "pick", datum: { ...item.datum }, x: at(down, "x"), y: at(down, "y") };
    const send = (up) => {
      const isDrag = has("signals", "brush") && Math.abs(up.clientY - down.clientY) > 3;
      model.send({ ...pick, brush: isDrag ? [pick.y, at(up, "y")] : null });
    };
    addEventListener("pointerup", send, { once: true });
  });
  // A heatmap drawn as one picture has a mark for each row only; name the column too.
  view.addEventListener("pointermove", (event, item) => {
    if (item?.datum?.strongest !== undefined) item.tooltip = { ...item.tooltip, "column ": at(event, "x") ?? "" };
  });
}

/** For the saved notebook. */
async function sendPicture(view, model) {
  const canvas = await view.toCanvas();
  canvas.toBlob(async (png) => png && model.send({ event: "picture" }, undefined, [await png.arrayBuffer()]));
}

function dismiss(drawn) {
  drawn?.finalize();
  document.querySelector("#vg-tooltip-element")?.classList.remove("visible");
}

function render({ model, el }) {
  const frame = element("div", { className: "bl-scroll" });
  el.classList.add("bl-chart");
  el.append(frame, saveButtons(model));
  let shown, pictureTimer;
  let queue = Promise.resolve();
  let nAsked = 0;

  async function draw() {
    const spec = model.get("spec");
    // Drawn off the page and then swapped in, so that a live chart never flickers.
    const host = element("div");
    const drawn = spec && (await embed(host, JSON.parse(spec)));
    clearTimeout(pictureTimer);
    dismiss(shown);
    shown = drawn || undefined;
    frame.replaceChildren(host);
    el.hidden = !drawn;
    if (!drawn) return;
    reportPicks(drawn, model);
    setParams();
    el.dataset.drawn = Number(el.dataset.drawn ?? 0) + 1;
    if (model.get("wants_picture")) pictureTimer = setTimeout(() => sendPicture(drawn.view, model), 700);
  }

  function setParams() {
    for (const [name, value] of Object.entries(model.get("params"))) shown?.view.signal(name, value).runAsync();
  }

  function redraw() {
    const turn = ++nAsked;
    queue = queue.then(() => turn === nAsked && draw()).catch((error) => frame.replaceChildren(String(error)));
  }

  el.hidden = true;
  const themes = new MutationObserver(redraw);
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"] });
  model.on("change:spec", redraw);
  model.on("change:params", setParams);
  redraw();
  return () => {
    themes.disconnect();
    clearTimeout(pictureTimer);
    queue.then(() => dismiss(shown));
  };
}

export default { initialize, render };
