// Turns a cell into a script, which can have neither types nor imports.
import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";

/** The global function that stands for import(). */
export const IMPORT = "__kilnImport";

const ESBUILD = ["--loader=ts", "--target=node20", "--log-level=error", "--sourcefile=cell"];
// A later cell may use what this one only imports.
const KEEP_IMPORTS = '--tsconfig-raw={"compilerOptions":{"verbatimModuleSyntax":true}}';

/** @param {string} code */
export function withoutTypes(code) {
  const options = { input: code, maxBuffer: Infinity };
  const done = spawnSync("esbuild", [...ESBUILD, KEEP_IMPORTS], options);
  if (done.error) throw done.error;
  if (done.status !== 0) throw new SyntaxError(done.stderr.toString().trim());
  return done.stdout.toString();
}

/** @param {import("acorn").ImportDeclaration} node */
function declaration({ source, specifiers }) {
  const isJson = String(source.value).endsWith(".json");
  const load = `await ${IMPORT}(${source.raw}${isJson ? ', { with: { type: "json" } }' : ""})`;
  const bindings = specifiers.map((one) => {
    if (one.type === "ImportNamespaceSpecifier") return `${one.local.name} = ${load}`;
    const theirs = one.type === "ImportSpecifier" ? one.imported : { name: "default" };
    const name = "name" in theirs ? theirs.name : theirs.raw;
    return `{ ${name}: ${one.local.name} } = ${load}`;
  });
  return bindings.length > 0 ? `const ${bindings.join(", ")};` : `void ${load};`;
}

/**
 * Code that does not parse is left as it is, for V8 to say why.
 * @param {string} code
 */
export function withoutImports(code) {
  if (!/\b(import|export)\b/.test(code)) return code;
  /** @type {typeof import("acorn")} */
  const acorn = createRequire(import.meta.url)("acorn");
  let program;
  try {
    program = acorn.parse(code, {
      ecmaVersion: "latest",
      // Not "module", which is strict, and lets nothing be exported that an earlier cell declared.
      allowImportExportEverywhere: true,
      allowAwaitOutsideFunction: true,
    });
  } catch {
    return code;
  }

  /** @type {[start: number, end: number, text: string][]} */
  const edits = [];
  for (const node of program.body) {
    if (node.type === "ImportDeclaration") edits.push([node.start, node.end, declaration(node)]);
    if (node.type === "ExportNamedDeclaration" || node.type === "ExportDefaultDeclaration")
      edits.push([node.start, node.declaration?.start ?? node.end, ";"]);
  }
  /** @param {unknown} node */
  const visit = (node) => {
    if (!node || typeof node !== "object") return;
    const { type, start } = /** @type {import("acorn").Node} */ (node);
    if (type === "ImportExpression") edits.push([start, start + "import".length, IMPORT]);
    Object.values(node).forEach(visit);
  };
  visit(program);

  let script = "";
  let done = 0;
  for (const [start, end, text] of edits.sort(([a], [b]) => a - b)) {
    script += code.slice(done, start) + text + code.slice(start, end).replace(/[^\n]/g, "");
    done = end;
  }
  return script + code.slice(done);
}
