// The browser's storage, which may be full, damaged or turned off. Nothing here throws.

const PREFIX = 'mkbundle:';

function attempt(action, fallback) {
  try {
    return action();
  } catch {
    return fallback;
  }
}

// Even naming an area throws where storage is turned off, so it goes by a string.
const area = (name) => ({
  keys: () => attempt(() => Object.keys(window[name]), []).filter((key) => key.startsWith(PREFIX)).map((key) => key.slice(PREFIX.length)),
  /** Returns the text under a key, or null. */
  get: (key) => attempt(() => window[name].getItem(PREFIX + key), null),
  /** Reports whether the text was stored. */
  set: (key, text) => attempt(() => (window[name].setItem(PREFIX + key, text), true), false),
  remove: (key) => attempt(() => window[name].removeItem(PREFIX + key)),
});

/** What all tabs share, and what outlives them. */
export const lasting = area('localStorage');

/** What only this tab sees. It survives a reload. */
export const perTab = area('sessionStorage');

/** Returns the value of a JSON text, or null. */
export const parse = (text) => attempt(() => JSON.parse(text), null);
