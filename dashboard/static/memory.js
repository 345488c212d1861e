// What a page keeps in the browser, to come back as it was left. Where the browser refuses
// storage, the page works without it.

const key = (name) => `neurojam ${location.pathname} ${name}`;

export function remember(name, value) {
  try {
    localStorage.setItem(key(name), JSON.stringify(value));
  } catch (error) {
    console.warn("The page cannot be remembered.", error);
  }
}

export function recall(name) {
  try {
    return JSON.parse(localStorage.getItem(key(name)));
  } catch {
    return null;
  }
}

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

let database = null;

/** Files are too large for localStorage. */
async function files(mode) {
  if (!database) {
    const request = indexedDB.open("neurojam");
    request.onupgradeneeded = () => request.result.createObjectStore("files");
    database = settled(request);
  }
  return (await database).transaction("files", mode).objectStore("files");
}

/** Without a file, the one of that name is forgotten. */
export async function rememberFile(name, file) {
  try {
    const store = await files("readwrite");
    await settled(file ? store.put(file, key(name)) : store.delete(key(name)));
  } catch (error) {
    console.warn("The file cannot be remembered.", error);
  }
}

export async function recallFile(name) {
  try {
    return await settled((await files("readonly")).get(key(name)));
  } catch {
    return undefined;
  }
}
