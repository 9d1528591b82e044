// Unpacks what live/bundle.py packed, and gives anywidget its widget.

/** @type {Map<string, Promise<unknown>>} */
const loaded = (/** @type {any} */ (globalThis).nbdebugModules ??= new Map());

/** @param {string} packed */
export function load(packed) {
  if (!loaded.has(packed)) loaded.set(packed, unpack(packed));
  return loaded.get(packed);
}

/** @param {string} packed */
async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  /** @type {{shell: number, entry: number, modules: string[], css: string}} */
  const pack = await new Response(stream).json();
  /** @type {string[]} */
  const urls = [];
  for (const source of pack.modules) {
    const linked = source.replace(/"module:(\d+)"/g, (_, number) => `"${urls[number]}"`);
    urls.push(URL.createObjectURL(new Blob([linked], { type: "text/javascript" })));
  }
  const [shell, entry] = await Promise.all([import(urls[pack.shell]), import(urls[pack.entry])]);
  urls.forEach((url) => URL.revokeObjectURL(url));
  return shell.widget(entry, pack.css);
}
