// Browser storage for what is not part of a link: the user's preferences, and the undo history across a reload.

/**
 * A page embedded in another site may be denied storage. A preference then lasts until the page unloads.
 * @template T
 * @param {() => T} access
 */
function tryStorageAccess(access) {
  try {
    return access();
  } catch {
    return null;
  }
}

/** @param {string} name */
export function getPreference(name) {
  return tryStorageAccess(() => localStorage.getItem(`nablascope.${name}`));
}

/**
 * @param {string} name
 * @param {string} value
 */
export function setPreference(name, value) {
  tryStorageAccess(() => localStorage.setItem(`nablascope.${name}`, value));
}

/**
 * Stores `text` for the next page that this tab loads.
 * @param {string} text
 */
export function setSessionData(text) {
  tryStorageAccess(() => sessionStorage.setItem("nablascope.stash", text));
}

export function popSessionData() {
  return tryStorageAccess(() => {
    const text = sessionStorage.getItem("nablascope.stash");
    sessionStorage.removeItem("nablascope.stash");
    return text;
  });
}
