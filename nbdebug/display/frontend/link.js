// The browser's end of live/base.py: read views, set state, ask for actions.

/**
 * @typedef {object} Model
 * @property {(name: string) => any} get
 * @property {(name: string, value: unknown) => void} set
 * @property {() => void} save_changes
 * @property {(event: string, callback: () => void) => void} on
 * @property {(event: string, callback: () => void) => void} off
 * @property {any} widget_manager
 */

export class Link {
  /** @param {Model} model */
  constructor(model) {
    this.model = model;
    /** @type {(() => void)[]} */
    this.cleanups = [];
    this.hasReconnected = false;
  }

  /** @param {string} name */
  get(name) {
    return this.model.get(name);
  }

  /** A view's data: null until the kernel has built it, `{error}` if it could not.
   * @param {string} name */
  view(name) {
    return JSON.parse(this.get(`_${name}`) ?? "null");
  }

  /** @param {Record<string, unknown>} changes */
  set(changes) {
    for (const [name, value] of Object.entries(changes)) this.model.set(name, value);
    this.act("");
  }

  /** Ask for the kernel's `_do_NAME`. Requests queue, since ipywidgets merges rapid changes.
   * @param {string} action
   * @param {unknown} [argument] */
  act(action, argument = null) {
    const number = this.nextRequest();
    const actions = this.unanswered().filter((request) => request[1]);
    this.model.set("_requests", [...actions, [number, action, argument]]);
    this.model.save_changes();
  }

  /** @returns {number} */
  nextRequest() {
    return (this.unanswered().at(-1)?.[0] ?? this.get("_answered")) + 1;
  }

  /** Ask for an action, and wait until the kernel has done it.
   * @param {string} action
   * @param {unknown} [argument]
   * @returns {Promise<void>} */
  ask(action, argument) {
    this.act(action, argument);
    return new Promise((resolve) => {
      const check = () => {
        if (this.unanswered().length) return;
        this.model.off("change:_answered", check);
        resolve();
      };
      this.model.on("change:_answered", check);
    });
  }

  /** @returns {[number, string, unknown][]} */
  unanswered() {
    return this.get("_requests").filter((/** @type {[number]} */ [n]) => n > this.get("_answered"));
  }

  /** Call now, and whenever one of these traits changes.
   * @param {string[]} names
   * @param {() => void} callback */
  watch(names, callback) {
    for (const name of names) {
      this.model.on(`change:${name}`, callback);
      this.cleanups.push(() => this.model.off(`change:${name}`, callback));
    }
    callback();
  }

  /** A busy page can miss anywidget's 2 s with the smallest module, and anywidget then drops every
   * message. This hands them straight to ipywidgets' own handler. Says whether it did so. */
  async reconnect() {
    if (this.hasReconnected) return false;
    this.hasReconnected = true;
    const model = await this.model.widget_manager?.get_model?.(this.get("_id"));
    if (!model?.comm) return false;
    const { _handle_comm_msg: handle } = Object.getPrototypeOf(Object.getPrototypeOf(model));
    model.comm.on_msg(handle.bind(model));
    return true;
  }

  /** Call when the kernel dies or restarts, in the hosts that tell a widget so.
   * @param {() => void} callback */
  onKernelGone(callback) {
    const kernel = this.model.widget_manager?.kernel;
    const check = () => /dead|starting/.test(kernel.status) && callback();
    kernel?.statusChanged?.connect(check);
    this.cleanups.push(() => kernel?.statusChanged?.disconnect(check));
  }

  dispose() {
    this.cleanups.splice(0).forEach((cleanup) => cleanup());
  }
}
