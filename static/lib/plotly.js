// Loads plotly.js and renders figures with it.

/** index.html preloads the script. The rest of the page starts concurrently. */
let loadPromise = loadScript();

/** Resolves to whether plotly.js has loaded, after one retry. No view receives a trace before that. */
export function waitForPlotly() {
  loadPromise = loadPromise.then((isLoaded) => isLoaded || loadScript());
  return loadPromise;
}

/** @returns {Promise<boolean>} whether the script loaded */
async function loadScript() {
  // Plotly probes the browser by throwing errors as it starts. For each stack trace, Chromium parses all of its 5 MB
  // again, which adds half a second.
  const errorConstructor = /** @type {{stackTraceLimit?: number}} */ (/** @type {unknown} */ (Error));
  const { stackTraceLimit } = errorConstructor;
  delete errorConstructor.stackTraceLimit;
  const script = Object.assign(document.createElement("script"), { src: "vendor/plotly.min.js" });
  document.head.append(script);
  const isLoaded = await new Promise((resolve) => {
    script.onload = () => resolve(true);
    script.onerror = () => resolve(false);
  });
  errorConstructor.stackTraceLimit = stackTraceLimit;
  return isLoaded;
}

/**
 * Replaces the element's figure. `Plotly.react` would first compare the two, and lay the page out
 * to compare their configurations, although every value has changed.
 * @param {HTMLElement} element
 * @param {{data: PlotlyObject[], layout: PlotlyObject}} figure
 * @param {PlotlyObject} config applies only to the element's first figure
 */
export function renderPlot(element, { data, layout }, config) {
  if ("data" in element) Plotly.redraw(Object.assign(element, { data, layout }));
  else Plotly.newPlot(element, data, layout, config);
}
