const PIECE = 2 ** 21;
const LABEL = "Upload a file";

function render({ model, el }) {
  const input = element("input", { type: "file", hidden: true });
  const button = element("button", { className: "jupyter-button widget-button", onclick: () => input.click() }, LABEL);
  let onReply;
  model.on("msg:custom", ({ goes_on }) => onReply?.(goes_on));
  el.append(input, button);

  input.onchange = async () => {
    const [file] = input.files;
    button.disabled = true;
    // Each piece waits for the last to arrive, so that a large file is never all in memory.
    for (let start = 0, goesOn = Boolean(file); goesOn; start += PIECE) {
      button.textContent = `Uploading: ${Math.round((100 * start) / (file.size || 1))}%`;
      const piece = await file.slice(start, start + PIECE).arrayBuffer();
      const reply = new Promise((resolve) => (onReply = resolve));
      model.send({ name: file.name, start, is_last: start + PIECE >= file.size }, undefined, [piece]);
      goesOn = await reply;
    }
    [button.disabled, button.textContent, input.value] = [false, LABEL, ""];
  };
}

export default { render };
