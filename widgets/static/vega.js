function initialize({ model }) {
  async function load() {
    if (globalThis.bayesloomEmbed || !model.get("script")) return;
    await import(URL.createObjectURL(new Blob([model.get("script")], { type: "text/javascript" })));
    dispatchEvent(new Event("bayesloom-vega"));
  }
  model.on("change:script", load);
  load();
}

export default { initialize };
