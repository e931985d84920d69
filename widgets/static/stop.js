const PATIENCE = 1000;

/** One for each kernel. It is kept, since ipykernel may go on to route other widgets' messages there. */
async function subshellOf(kernel) {
  const known = (globalThis.bayesloomSubshells ??= {});
  const living = (await kernel.requestListSubshell({}).done).content.subshell_id;
  if (!living.includes(known[kernel.id])) {
    known[kernel.id] = (await kernel.requestCreateSubshell({}).done).content.subshell_id;
  }
  return known[kernel.id];
}

/**
 * A message waits while a cell runs, unless it goes to a subshell, which Lab and Notebook 7 can get from ipykernel 7.
 * That sends a widget's own messages back to where it was made, so the click opens a comm of its own.
 */
async function sendToSubshell(kernel, address) {
  const sender = { session: kernel.clientId, username: kernel.username, subshell_id: await subshellOf(kernel) };
  const [date, comm_id] = [new Date().toISOString(), `${address}-${Date.now()}`];
  for (const msg_type of ["comm_open", "comm_close"]) {
    const header = { ...sender, date, msg_type, msg_id: `${comm_id}-${msg_type}`, version: "5.2" };
    const content = { comm_id, target_name: "bayesloom.stop", data: { address } };
    kernel.sendShellMessage({ channel: "shell", header, content, metadata: {}, parent_header: {}, buffers: [] });
  }
}

function render({ model, el }) {
  const button = element("button", { className: "jupyter-button widget-button" }, element("i"), "Stop");
  const advice = element("span", { hidden: true }, "The kernel is busy with a cell. Interrupt it to stop now.");
  let timer;
  el.classList.add("bl-stop");
  el.append(advice, button);

  button.onclick = () => {
    const kernel = model.widget_manager?.kernel;
    clearTimeout(timer);
    timer = setTimeout(() => (advice.hidden = false), PATIENCE);
    if (kernel?.supportsSubshells) sendToSubshell(kernel, model.get("address")).catch(() => model.send({}));
    else model.send({});
  };
  model.on("msg:custom", () => {
    clearTimeout(timer);
    advice.hidden = true;
  });
}

export default { render };
