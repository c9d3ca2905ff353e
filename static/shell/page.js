// Mounts the parts of the page, and opens the state that the URL holds.

import { followSystemTheme } from "../components/theme.js";
import { mountEditor } from "../editor/editor.js";
import { acceptDroppedFiles } from "../exchange/buttons.js";
import { getById } from "../lib/dom.js";
import { language, t } from "../lib/i18n.js";
import { connectBrowserHistory } from "../state/browser-history.js";
import { showNotification } from "../state/notifications.js";
import { evaluateOnEdit } from "../state/session.js";
import { mountInspector } from "../views/inspector/inspector.js";
import { mountErrorBanner } from "./error-banner.js";
import { mountHeader } from "./header.js";
import { showHints } from "./hints.js";
import { createLessonState, mountLesson } from "./lessons.js";
import { mountViews } from "./views.js";

document.documentElement.lang = language === "zh" ? "zh-CN" : "en";
const isEmbedded = new URLSearchParams(location.search).has("embed");
document.body.classList.toggle("embedded", isEmbedded);
followSystemTheme();

/** @param {ApiResponse<"examples">} lessons the first one opens if the URL holds no state */
export async function startPage(lessons) {
  mountHeader(getById("header"), lessons);
  mountEditor(getById("editor"));
  mountErrorBanner(getById("error-banner"));
  mountViews(getById("views"));
  mountLesson(getById("lesson"), lessons);
  mountInspector(getById("inspector"));
  acceptDroppedFiles();
  evaluateOnEdit();
  await connectBrowserHistory((lessonId) => {
    const lesson = lessons.find(({ id }) => id === lessonId);
    if (lessonId !== null && !lesson) showNotification(t("There is no lesson “{id}”.", { id: lessonId }));
    return createLessonState(lesson ?? lessons[0]);
  });
  if (!isEmbedded) showHints();
}
