// The types that the modules of the import dialog share.

import type { Child } from "../lib/dom.js";

export type ParseResult = ApiResponse<"read"> & { isImage?: boolean };
export type Column = NonNullable<ParseResult["columns"]>[number];

/** What an import would change, before the user confirms it. */
export interface Proposal {
  /** The preview of the parsed values, and the controls for interpreting them. */
  form: Child[];
  notes: string[];
  /** The request after the import; absent while the import is blocked. */
  step?: StepRequest;
  /** Replaces the view, if the import replaces the network. */
  view?: View;
  /** Whether the source is a saved file, which replaces the whole state. */
  isSaved?: boolean;
  error?: string;
}

/** The arrays or columns that are selected as the input and the target. */
export interface DataSelection {
  form: Child[];
  input?: NestedArray;
  target?: NestedArray;
  /** The class name for each value of `target`. */
  classes?: string[] | null;
  /** The column names, if the table has a header. */
  inputNames?: string[];
  targetNames?: string[];
  /** Whether each row is a record, so that the table is not an image. */
  hasRecords?: boolean;
  error?: string;
}
