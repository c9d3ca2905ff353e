/** plotly.js, which lib/plotly.js loads as a plain script. */
declare const Plotly: any;

/** The keys that lead to a field of the request, such as ["layers", 0, "units"]. */
type Path = (string | number)[];

/** A JSON Schema, or a part of one. */
type JsonSchema = Record<string, any>;

/** A Plotly trace, layout, configuration or event. */
type PlotlyObject = Record<string, any>;

/** Attributes of an element, as `h` in lib/dom.js takes them. */
type Attributes = Record<string, any>;

/** What the page displays of the request. Links and saved files store these keys, so a value may have any type. */
interface View {
  /** The open view: "step", "flow", "train" or "check". */
  name: string;
  lesson?: string;
  /** The index of the lesson's change that is applied. */
  change?: number;
  sample?: number;
  time?: number;
  /** The address of the selected cell. */
  cell?: string;
  /** The layer or cell that a lesson scrolls to. */
  focus?: string;
  /** The path key of the layer that is expanded in the editor. */
  open?: string;
  /** Whether weight matrices are typed as (in, out). */
  transposed?: boolean;
  /** The `params` of the request before training. */
  untrained?: StepRequest["params"];

  /** The color scale of δ. */
  scale?: string;
  /** Whether the cards show the updated parameters. */
  updated?: boolean;
  /** The player's frame index. */
  moment?: number;
  /** The cells that the inspector showed before `cell`. */
  trail?: string[];
  /** The open figure and its options: see views/pictures/tabs.js. */
  picture?: Record<string, string | number>;

  /** views/flow/view.js documents the keys. */
  flow?: { [key in "panel" | "tensor" | "row" | "layer" | "cells" | "pins"]?: unknown };
  /** The update count, whether the loss axis is logarithmic, and whether training starts when the view opens. */
  train?: { steps?: number; log?: boolean; start?: boolean };
  check?: {
    /** The user's arrays by name, or the `id` of arrays that are too large to store. */
    arrays?: Record<string, NestedArray>;
    id?: number;
    /** The address of the array whose heatmaps are displayed. */
    shown?: string;
    /** The name of a file that was submitted after the arrays, and could not be parsed. */
    refusedFile?: string;
    /** A field of the request that was randomized after the arrays were submitted, and its new first element. */
    outdatedBy?: { path: Path; element: unknown };
  };
  /** The options of /api/check/prepare. */
  checkReplaces?: Omit<ApiBody<"check/prepare">, "step">;
}

/** The names in braces in a message template. */
type PlaceholderName<Template extends string> = Template extends `${string}{${infer Name}}${infer Rest}`
  ? Name | PlaceholderName<Rest>
  : never;

/** A template's values, which must include every one of `Name`. */
type TemplateValues<Name extends string> = Record<Name, string | number> & Record<string, string | number>;
