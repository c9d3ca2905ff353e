// A link that holds the whole state.

import { createButton, h, openModal } from "../lib/dom.js";
import { encodeFragment } from "../state/serialization.js";
import { formatCount } from "../lib/numbers.js";
import { t } from "../lib/i18n.js";
import { createCopyableText } from "../components/file-transfer.js";
import { getExportState, saveFile } from "./files.js";

/** Chat and mail programs truncate links above the first length, and some browsers above the second. */
const [LINK_WARNING_LENGTH, MAX_LINK_LENGTH] = [2000, 60_000];

export async function openShareDialog() {
  const link = location.origin + location.pathname + (await encodeFragment(getExportState()));
  if (link.length > MAX_LINK_LENGTH) {
    const explanation = t(
      "This network and its data are too large for a link. Send a saved file: it restores the same.",
    );
    openModal(
      t("Share"),
      h("p", {}, explanation),
      h("footer", {}, createButton(t("Save to a file"), saveFile, { class: "primary" })),
    );
    return;
  }
  const { textarea, copyButton } = createCopyableText(t("Link"), link, { rows: 4 });
  const iframeHtml = `<iframe src="${link.replace("#", "?embed#")}" width="100%" height="720" title="Nablascope"></iframe>`;
  const embedding = createCopyableText(t("Embed in a page"), iframeHtml, { rows: 4 });
  const warning = t("The link is long (length {length}). If a chat or mail program truncates it, send a saved file.", {
    length: formatCount(link.length),
  });
  openModal(
    t("Share"),
    h(
      "p",
      { class: "muted" },
      t("The link holds the network, its data, your edits and this view. The server stores nothing."),
    ),
    textarea,
    link.length > LINK_WARNING_LENGTH && h("p", { class: "hint" }, warning),
    h("footer", {}, createButton(t("Save to a file"), saveFile), copyButton),
    h("details", {}, h("summary", {}, t("Embed in a page")), embedding.textarea, h("footer", {}, embedding.copyButton)),
  );
  copyButton.focus();
}
