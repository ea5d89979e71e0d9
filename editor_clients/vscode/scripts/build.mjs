// Bundles the extension and its view into dist/.
import { copyFile, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { build } from "esbuild";

await rm("dist", { recursive: true, force: true });
const common = { bundle: true, minify: true, outdir: "dist", metafile: true, logLevel: "warning" };

// For each file that imports it, esbuild would copy the whole of VS Code's API, which is much of the activation.
const importVscodeOnce = {
  name: "import vscode once",
  setup(bundler) {
    bundler.onResolve({ filter: /^vscode$/ }, ({ path, kind, namespace }) =>
      kind === "import-statement" && namespace !== "once" ? { path, namespace: "once" } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: "once" }, () => ({ contents: 'export * from "vscode";' }));
  },
};

const results = await Promise.all([
  build({
    ...common,
    // The language client is most of the code. As a file of its own, it is not even parsed during activation.
    entryPoints: { extension: "src/extension.ts", languageClient: "src/server/languageClient.ts" },
    external: ["vscode", "./languageClient.js"],
    plugins: [importVscodeOnce],
    supported: { "dynamic-import": false },
    platform: "node",
    target: "node20",
  }),
  build({
    ...common,
    entryPoints: { view: "src/webview/main.tsx" },
    loader: { ".ttf": "file" },
    target: "chrome130",
  }),
]);

// The licences of bundled packages ask that their notices travel with them.
const inputs = results.flatMap((result) => Object.keys(result.metafile.inputs));
const packages = new Set(inputs.flatMap((input) => input.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []));
const notices = await Promise.all(
  [...packages].toSorted().map(async (folder) => {
    const files = (await readdir(folder)).filter((name) => /^licen[cs]e/i.test(name));
    const texts = await Promise.all(files.map((name) => readFile(`${folder}/${name}`, "utf8")));
    return [`# ${folder.split("node_modules/").at(-1)}`, ...texts].join("\n\n");
  }),
);
await writeFile("dist/THIRD-PARTY-NOTICES.txt", notices.join("\n\n"));
await copyFile("../../LICENSE", "dist/LICENSE.txt");
