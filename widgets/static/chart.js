const LABEL_ROOM = 8;
const LEAST_SCALE = 0.65;

const isDark = () =>
  document.body.dataset.jpThemeLight === "false" || document.body.dataset.vscodeThemeKind === "vscode-dark";

/** Lab builds every widget as it arrives. Colab builds one only when it is asked for, and in each output anew. */
async function loadVega(model) {
  if (globalThis.bayesloomEmbed) return;
  const loaded = new Promise((resolve) => addEventListener("bayesloom-vega", resolve, { once: true }));
  model.widget_manager?.get_model(model.get("vega").replace("IPY_MODEL_", "")).catch(() => {});
  await loaded;
}

async function embed(host, spec) {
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

const plotWidth = (spec) => spec.width ?? (spec.concat ? plotWidth(spec.concat[0]) : 0);

function scaled(spec, factor) {
  if (spec.concat) return { ...spec, concat: spec.concat.map((plot) => scaled(plot, factor)) };
  if (typeof spec.width !== "number") return spec;
  return { ...spec, width: spec.width * factor, height: spec.height * (spec.width === spec.height ? factor : 1) };
}

/** Plots side by side get narrower to fit the room, or failing that go on to further rows. */
async function embedWithin(host, spec, room) {
  const drawn = await embed(host, spec);
  const canvas = host.querySelector("canvas");
  const excess = (parseFloat(canvas.style.width) || canvas.width) - room;
  const columns = Math.min(spec.columns ?? Infinity, spec.concat?.length ?? 1);
  if (columns === 1 || !room || excess <= 0) return drawn;
  drawn.finalize();
  // A plot that its title holds open gives no room, so the others give a little more.
  const factor = 1 - (1.3 * excess) / spec.concat.slice(0, columns).reduce((sum, plot) => sum + plotWidth(plot), 0);
  if (factor >= LEAST_SCALE) return embed(host, scaled(spec, factor));
  return embedWithin(host, { ...spec, columns: columns - 1 }, room);
}

/** Make a single plot no wider than its frame, as far as it stays readable. What is left over scrolls. */
async function narrow({ view, spec, vgSpec }, frame) {
  const excess = () => frame.scrollWidth - frame.clientWidth;
  if (!frame.clientWidth || typeof spec.width !== "number") return;
  const resize = (width) => {
    if (spec.width === spec.height) view.height(width);
    return view.width(width).runAsync();
  };
  if (view.width() !== spec.width) await resize(spec.width);
  const nLabels = vgSpec.axes?.find(({ scale, values }) => scale === "x" && values)?.values.length ?? 0;
  const least = Math.min(Math.max(LABEL_ROOM * nLabels, spec.width / 2), spec.width);
  // Slanted labels reach further out as the plot narrows, so it may take a second step.
  for (let step = 0; step < 2 && excess() > 0; step++) await resize(Math.max(view.width() - excess() - 1, least));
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
  let shown, pictureTimer, room, resizeTimer;
  const roomNow = () => el.closest(".bl-body")?.clientWidth;
  let queue = Promise.resolve();
  let nAsked = 0;

  async function draw() {
    const spec = JSON.parse(model.get("spec") || "null");
    // Drawn off the page and then swapped in, so that a live chart never flickers.
    const host = element("div");
    if (spec) await loadVega(model);
    room = roomNow();
    const drawn = spec && (await embedWithin(host, spec, room));
    clearTimeout(pictureTimer);
    dismiss(shown);
    shown = drawn || undefined;
    frame.replaceChildren(host);
    el.hidden = !drawn;
    if (!drawn) return;
    await narrow(drawn, frame);
    if (el.closest(".bl-app")) sizes.observe(el.closest(".bl-app"));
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
  // The room changes with the window and the side bars, and the frame with what comes to stand beside it.
  const sizes = new ResizeObserver(() => {
    clearTimeout(resizeTimer);
    resizeTimer = setTimeout(() => {
      const now = roomNow();
      if (now && shown?.spec.concat && now !== room) redraw();
      else if (now) queue = queue.then(() => shown && narrow(shown, frame));
    }, 50);
  });
  sizes.observe(frame);
  model.on("change:spec", redraw);
  model.on("change:params", setParams);
  redraw();
  return () => {
    themes.disconnect();
    sizes.disconnect();
    clearTimeout(pictureTimer);
    queue.then(() => dismiss(shown));
  };
}

export default { initialize, render };
