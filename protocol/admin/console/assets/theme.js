// Light or dark: the system's choice, unless the user has made another.

const key = 'ferry.theme';
const systemIsDark = matchMedia('(prefers-color-scheme: dark)');
const { dataset } = document.documentElement;

export const isDark = () => (dataset.theme ? dataset.theme === 'dark' : systemIsDark.matches);

/**
 * A browser may forbid storage, and then a choice lasts as long as the page.
 * @param {(storage: Storage) => void} use
 */
function withStorage(use) {
  try {
    use(localStorage);
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

export function restoreTheme() {
  withStorage((storage) => (dataset.theme = storage.getItem(key) ?? ''));
}

export function toggleTheme() {
  const dark = !isDark();
  const chosen = dark ? 'dark' : 'light';
  const theme = dark === systemIsDark.matches ? '' : chosen;
  dataset.theme = theme;
  withStorage((storage) => storage.setItem(key, theme));
}
