// The parts of a Plotly figure that the charts read. Other Plotly attributes pass through unchecked.

/**
 * @typedef {{
 *   name?: string,
 *   mode?: string,
 *   showlegend?: boolean,
 *   line?: {color: string, width: number, dash?: string},
 *   marker?: {color: string | string[], symbol?: string, [attribute: string]: unknown},
 *   [attribute: string]: unknown,
 * }} PlotlyTrace `name` is Plotly markup.
 *
 * @typedef {{
 *   title: {text: string, standoff?: number},
 *   type?: string,
 *   range?: number[],
 *   dtick?: number,
 *   tickvals?: number[],
 *   ticktext?: string[],
 *   tickNames?: string[],
 *   [attribute: string]: unknown,
 * }} PlotlyAxis `tickNames` is not a Plotly attribute: it is `ticktext` as plain text, for 1, 2, 3, …
 *
 * @typedef {{xaxis: PlotlyAxis, yaxis: PlotlyAxis, showlegend?: boolean, [attribute: string]: unknown}} PlotlyLayout
 * @typedef {{data: PlotlyTrace[], layout: PlotlyLayout}} Figure
 */

export {};
