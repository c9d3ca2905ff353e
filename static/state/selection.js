// The selected cell. The sample picker and the time cursor follow it.

import { session } from "./session.js";
import { publish, updateView } from "./store.js";
import { parseCellAddress } from "../api/trace.js";

/**
 * @param {string} cell such as "hidden.z.delta[0,1]"
 * @param {{reveal?: boolean, keepTrail?: boolean, keepTime?: boolean}} [options] `reveal` opens the step view and scrolls to the cell;
 *   `keepTrail` keeps the inspector's navigation history; `keepTime` does not move the time cursor
 */
export function selectCell(cell, { reveal = false, keepTrail = false, keepTime = false } = {}) {
  const { address, index } = parseCellAddress(cell);
  const axes = session.trace?.hasArray(address) ? session.trace.getTensorByAddress(address).axes : [];
  updateView({
    cell,
    ...(keepTrail ? {} : { trail: undefined }),
    ...(axes[0] === "batch" ? { sample: index[0] } : {}),
    ...(axes[1] === "time" && !keepTime ? { time: index[1] } : {}),
    ...(reveal ? { name: "step" } : {}),
  });
  if (reveal) publish("reveal", { cell });
}
