// Every widget's own script is appended to this. Users' text only ever becomes text nodes.

// JupyterLab takes a key pressed on a button or a closed list for a command, and "x" cuts the cell (ipywidgets#3912).
globalThis.bayesloomKeepsKeys ??= (event) => {
  if (!event.target.closest?.(".bl-app")) return;
  event.target.toggleAttribute("data-lm-suppress-shortcuts", !event.ctrlKey && !event.metaKey);
};
addEventListener("keydown", bayesloomKeepsKeys, { capture: true });

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Buttons that ask the kernel for a file, and the download of each file that it sends. */
function saveButtons(model) {
  const buttons = model.get("formats").map((extension) =>
    element("button", {
      textContent: extension.toUpperCase(),
      title: `Save as ${extension.toUpperCase()}`,
      onclick: () => model.send({ event: "download", extension }),
    }),
  );
  const told = element("small");
  model.on("msg:custom", ({ remark }) => (told.textContent = remark ?? ""));
  const label = element("span", {}, "Save");
  return element("div", { className: "bl-save", hidden: !buttons.length }, label, ...buttons, told);
}

function initialize({ model }) {
  model.on("msg:custom", ({ file }, buffers) => {
    if (!file) return;
    const href = URL.createObjectURL(new Blob(buffers));
    element("a", { href, download: file }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}
