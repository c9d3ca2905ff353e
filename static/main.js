// The entry point. The catalog is loaded first, because the other modules call `t` while they are evaluated.

import { callApi } from "./api/transport.js";
import { getById } from "./lib/dom.js";
import { language, setCatalog } from "./lib/i18n.js";
import { mountWaitingIndicator } from "./shell/waiting-indicator.js";

mountWaitingIndicator(getById("waiting"));
if (language !== "en") setCatalog(await callApi("catalogue/{language}", { parameters: { language } }));
const [{ startPage }, lessons] = await Promise.all([
  import("./shell/page.js"),
  callApi("examples"),
  import("./api/request-schema.js"), // starts its call while the other modules load
]);
await startPage(lessons);
