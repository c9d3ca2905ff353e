// The client of /api/train.

import { ApiError, callApi } from "../../api/transport.js";
import { t } from "../../lib/i18n.js";

/** @typedef {ApiResponse<"train"> extends AsyncIterable<infer Line> ? Line : never} TrainingLine */

/**
 * Yields each line of the stream, up to the one with `findings`. Throws an ApiError if the connection ends before it.
 * @param {StepRequest} request
 * @param {number} updateCount
 * @param {AbortSignal} signal closes the connection, which stops the server's work
 * @returns {AsyncGenerator<TrainingLine>}
 */
export async function* streamTraining(request, updateCount, signal) {
  for await (const line of await callApi("train", { body: { step: request, steps: updateCount }, signal })) {
    yield line;
    if (line.findings) return;
  }
  throw new ApiError(t("The connection was lost. The last checkpoint is kept."), 0);
}
