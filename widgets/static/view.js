// Shared by chart.js and table.js, which are appended to this. Users' text only ever becomes text nodes.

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
  return element("div", { className: "bl-save" }, element("span", {}, "Save"), ...buttons);
}

function initialize({ model }) {
  model.on("msg:custom", ({ file }, buffers) => {
    const href = URL.createObjectURL(new Blob(buffers));
    element("a", { href, download: file }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}
