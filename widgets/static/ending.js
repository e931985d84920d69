/** Put an output in the place of a widget's, in the notebook that Lab or Notebook 7 has open. */
function render({ model, el }) {
  function replace() {
    const { shown, data, metadata } = model.get("output");
    for (const { outputs } of (shown && model.widget_manager?.context?.model.cells) || []) {
      for (let place = 0; place < outputs?.length; place++) {
        if (outputs.get(place).data["application/vnd.jupyter.widget-view+json"]?.model_id !== shown) continue;
        outputs.set(place, { output_type: "display_data", data, metadata });
      }
    }
  }
  el.hidden = true;
  model.on("change:output", replace);
  // Not while the output that holds this is being drawn.
  setTimeout(replace);
}

export default { render };
