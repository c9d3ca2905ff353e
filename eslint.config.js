import js from "@eslint/js";
import { importX } from "eslint-plugin-import-x";
import globals from "globals";

/** The page's layers, from the top. A module may import only from its own layer and those below it. */
const LAYERS = [["shell", "editor", "exchange", "views"], ["components"], ["state"], ["api"], ["lib"]].map((names) =>
  names.map((name) => `static/${name}`),
);
const zones = LAYERS.slice(1).map((target, index) => ({ target, from: LAYERS.slice(0, index + 1).flat() }));

export default [
  { ignores: [".uv/", ".venv/", "build/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, Plotly: "readonly" } },
    plugins: { "import-x": importX },
    rules: {
      eqeqeq: ["error", "smart"],
      "import-x/no-cycle": ["error", { ignoreExternal: true }],
      "import-x/no-duplicates": "error",
      "import-x/no-restricted-paths": ["error", { zones }],
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-restricted-globals": ["error", { name: "fetch", message: "Use callApi from static/api/transport.js." }],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  { files: ["static/api/transport.js"], rules: { "no-restricted-globals": "off" } },
];
