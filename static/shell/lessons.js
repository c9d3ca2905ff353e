// The course: the gallery, and the open lesson's text with its changes to try.

import { createButton, replaceChildren, h, openModal } from "../lib/dom.js";
import { publish, subscribe, openDocument, state } from "../state/store.js";
import { t } from "../lib/i18n.js";

/** @typedef {ApiResponse<"examples">[number]} Lesson */

/**
 * @param {Lesson} lesson
 * @param {number} [change]
 * @returns {import("../state/store.js").State}
 */
export function createLessonState(lesson, change) {
  const { step: request, view } = change === undefined ? lesson : lesson.changes[change];
  return { step: request, view: { name: "step", ...view, lesson: lesson.id, change } };
}

/**
 * @param {Lesson} lesson
 * @param {number} [change]
 */
function openLesson(lesson, change) {
  openDocument(createLessonState(lesson, change));
  publish("reveal", state.view.focus === state.view.cell ? { cell: state.view.cell } : { layer: state.view.focus });
}

/** @param {Lesson[]} lessons */
export function openGallery(lessons) {
  const createEntry = (/** @type {Lesson} */ lesson) => {
    const selectLesson = () => {
      dialog.close();
      openLesson(lesson);
    };
    const isCurrent = String(lesson.id === state.view.lesson);
    return h(
      "li",
      { value: lessons.indexOf(lesson) + 1 },
      createButton(lesson.title, selectLesson, { class: "quiet", "aria-current": isCurrent }),
    );
  };
  const topics = [...new Set(lessons.map(({ topic }) => topic))].map((topic) =>
    h(
      "section",
      {},
      h("h3", {}, topic),
      h("ol", {}, lessons.filter((lesson) => lesson.topic === topic).map(createEntry)),
    ),
  );
  const dialog = openModal(t("Lessons"), h("div", { class: "gallery" }, topics));
  dialog.classList.add("wide");
}

/**
 * @param {HTMLElement} root
 * @param {Lesson[]} lessons
 */
export function mountLesson(root, lessons) {
  subscribe("step", () => {
    const lessonIndex = lessons.findIndex(({ id }) => id === state.view.lesson);
    root.hidden = lessonIndex < 0;
    if (lessonIndex < 0) return;
    const lesson = lessons[lessonIndex];
    const appliedChange = state.view.change === undefined ? undefined : lesson.changes[state.view.change];
    const { step: request, view } = appliedChange ?? lesson;
    // A lesson that starts training changes `params`, which is not an edit by the user.
    const serializeDesign = (/** @type {StepRequest} */ candidate) =>
      JSON.stringify(view.train ? [candidate.layers, candidate.data, candidate.seed] : candidate);
    const isEdited = serializeDesign(state.step) !== serializeDesign(request);
    // With other layers or other data, the lesson's text no longer describes the page.
    const serializeArchitecture = (/** @type {StepRequest} */ candidate) =>
      `${candidate.layers?.map?.((layer) => layer?.type)} ${candidate.data?.task}`;
    const hasDiverged = serializeArchitecture(state.step) !== serializeArchitecture(request);
    root.classList.toggle("diverged", hasDiverged);
    const changes = lesson.changes.map((change, changeIndex) =>
      createButton(change.label, () => openLesson(lesson, change === appliedChange ? undefined : changeIndex), {
        class: "small",
        "aria-pressed": String(change === appliedChange),
      }),
    );
    const createLessonLink = (/** @type {string} */ label, /** @type {Lesson | undefined} */ targetLesson) =>
      createButton(label, () => targetLesson && openLesson(targetLesson), { class: "link", disabled: !targetLesson });
    const text = [
      ...lesson.text.map((paragraph) => h("p", { class: appliedChange || isEdited ? "muted" : "" }, paragraph)),
      h("div", { class: "changes" }, changes),
      appliedChange && h("p", { class: "outcome" }, appliedChange.text),
    ];
    replaceChildren(
      root,
      h(
        "header",
        {},
        h(
          "h2",
          { class: "eyebrow" },
          t("Lesson {number} of {count}", { number: lessonIndex + 1, count: lessons.length }),
        ),
        createLessonLink(t("Previous"), lessons[lessonIndex - 1]),
        createLessonLink(t("Next"), lessons[lessonIndex + 1]),
      ),
      hasDiverged ? [] : text,
      isEdited &&
        h(
          "p",
          { class: "muted" },
          t("You have changed the network."),
          " ",
          createLessonLink(t("Reset the lesson"), lesson),
        ),
    );
  });
}
