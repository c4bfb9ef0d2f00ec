import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig(
  { ignores: ["dist", "src/gen"] },
  js.configs.recommended,
  { files: ["**/*.js", "**/*.mjs"], languageOptions: { globals: { console: "readonly" } } },
  {
    files: ["examples/form/*.js"],
    languageOptions: { globals: { document: "readonly", fetch: "readonly", Option: "readonly" } },
  },
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }] },
  },
  {
    // The platform's own means come through a Platform, so that the rest runs anywhere.
    files: ["src/**/*.ts"],
    ignores: ["src/node/**"],
    rules: {
      "no-restricted-globals": ["error", "Buffer", "process", "setImmediate", "document", "window"],
      "no-restricted-imports": ["error", { patterns: ["node:*", "**/node/*"] }],
    },
  },
);
