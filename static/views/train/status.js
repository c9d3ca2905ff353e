// The Train view's status line: the state of the job, or how the current request relates to the runs.

import { createButton, h } from "../../lib/dom.js";
import { formatCount } from "../../lib/numbers.js";
import { selectCell } from "../../state/selection.js";
import { session } from "../../state/session.js";
import { state } from "../../state/store.js";
import { getUpdateCount } from "../../state/initial-parameters.js";
import { language, t } from "../../lib/i18n.js";

/** @param {...import("../../lib/dom.js").Child} content */
const createHint = (...content) => h("p", { class: "hint" }, ...content);

/** @param {import("./trainer.js").Trainer} trainer */
export function createStatus(trainer) {
  const { run, selectedCheckpoint, error, job, interruptedCheckpoint } = trainer;
  if (error) return h("p", { class: "error" }, error);
  if (job) return job.isWaiting && createHint(t("Waiting for the server, which may be busy with other runs…"));
  if (run && selectedCheckpoint)
    return createFinding(trainer, run) ?? createHint(t("The other views now show the network at this checkpoint."));
  if (run && interruptedCheckpoint) {
    const count = formatCount(interruptedCheckpoint.index);
    const text =
      trainer.getNextRequest().step_index === interruptedCheckpoint.index
        ? t("The run stopped at update {count}. “Keep training” continues from there with your edit.", { count })
        : t("The run stopped at update {count}. Its weights belong to the network before your edit.", { count });
    const openCheckpoint = () => trainer.selectCheckpoint(run, interruptedCheckpoint);
    return createHint(text, " ", createButton(t("Restore that checkpoint"), openCheckpoint, { class: "link" }));
  }
  if (getUpdateCount(state.step)) return createHint(describeTrainedParameters());
  if (run) return createHint(t("The settings have changed since this run. Train again to compare the two."));
  return createHint(
    t("Training repeats the step many times, and draws the loss, the accuracy and each layer's gradient as it goes."),
  );
}

function describeTrainedParameters() {
  const parameters = [...(session.trace?.tensors.values() ?? [])].filter((tensor) => tensor.grad);
  const count = parameters.filter(({ name }) => !(name in (state.step.params ?? {}))).length;
  if (!count)
    return t(
      "These weights are already trained. To try another seed, initialisation or forget bias, train from the start.",
    );
  return t(
    "Parameter arrays reinitialized since training: {count} of {total}. To reset the others, train from the start.",
    {
      count,
      total: parameters.length,
    },
  );
}

/**
 * Why `run` ended early, or null if it did not or has been continued since.
 * @param {import("./trainer.js").Trainer} trainer
 * @param {import("./run.js").Run} run
 */
function createFinding(trainer, run) {
  const { finding } = run.header;
  if (finding?.index !== run.lastCheckpoint.index) return null;
  if (finding.kind !== "overflow")
    return h("p", { class: "error" }, t("Training stopped at the server's time limit. You can continue from there."));
  const { cell } = finding;
  const showCell = () => {
    trainer.selectCheckpoint(run, run.lastCheckpoint);
    selectCell(/** @type {string} */ (cell), { reveal: true });
  };
  return h(
    "p",
    { class: "error" },
    `${t("The training overflowed, and stopped.")} `,
    finding.language === language && `${finding.message} `,
    cell && createButton(t("Show the overflow"), showCell, { class: "small" }),
  );
}
