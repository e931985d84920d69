// Highlights BQL in JupyterLab. This is a module-federation container written by hand, so it needs no build.
(() => {
  // tests/bql/test_vocabulary.py writes this list.
  const KEYWORDS = new Set(
    `ABORT ABOUT ACCURACY ADD ALL ALTER ANALYSES ANALYSIS ANALYZE AND AS ASC BASELINE BEGIN BELOW BETWEEN
    BLANKS BY CASCADE CASE CAST CATEGORY CHECK CHECKPOINT CLUSTER CLUSTERING CLUSTERS COLUMN COLUMNS COMMIT
    COMPARE CONCENTRATION CONFIDENCE CONSENSUS CONTEXT CONVERT COPY CORRELATION CREATE DEFERRED DELETE DENSITY
    DEPENDENCE DEPENDENCY DEPENDENT DESC DIRECT DISTANCE DISTINCT DRIVERS DROP EDGES EFFECTS ELSE END ENSURE
    ENTROPY ESTIMATE EXCEPTIONS EXCLUSIVE EXISTING EXISTS EXPLAIN EXPLICIT EXPOSE FALSE FIND FINDINGS FOR FROM
    GENERATIVE GENERATOR GENERATORS GIVEN GROUP GROUPED GROUPS GUESS HAVING HOUR HOURS HYPERPARAMETERS
    HYPOTHETICAL IF IGNORE IMMEDIATE IMPUTATIONS IN INDEPENDENT INDEX INFER INFORMATION INFORMATIVE INITIALIZE
    INNER INSERT INTERVAL INTO IS ITERATION ITERATIONS JOIN LATENT LEFT LIKE LIMIT LIST LOG LOOM MATCHES MERGE
    METAMODEL MINUTE MINUTES MISSING MODEL MODELED MODELLED MODELS MUTUAL NOT NULL NUMBER ODDNESS OF OFFSET ON
    OPTIMIZED OR ORDER OUTER OVER OVERRIDE OVERRIDES PAIRWISE PARAMETER PARTITION POPULATION PREDICT
    PREDICTION PREDICTIVE PROBABILITY PVALUE QUALIFY QUIET RARE REGRESS RELEVANCE RENAME REPLACE REPORT
    RESTRICT RIGHT ROLLBACK ROW ROWS RULE RULES SAMPLE SAMPLES SCHEMA SECOND SECONDS SEGMENT SEGMENTS SELECT
    SET SHARED SIMILARITY SIMULATE SINGLETON SKIP START STATES STATTYPE STATTYPES STRENGTH SUBPROBLEM
    SUBPROBLEMS SUBSAMPLE SURPRISAL SUSPECTS SYNTHESIZE TABLE TEMP TEMPORARY THE THEN TO TRANSACTION TRUE
    TRUNCATE UNION UNIQUE UPDATE USING VALUE VALUES VARIABLE VARIABLES VIEW WAIT WEIGHTED WEIGHTS WHEN WHERE
    WITH WITHIN WORK`.split(/\s+/),
  );
  // A cell magic runs to the end of the cell; a line magic to the end of its last continued line.
  const MAGICS = /(?<![^])\s*%%(?:bql|mml)\b([^]*)|^[ \t]*(?:[\w.]+[ \t]*=[ \t]*)?%(?:bql|mml)\b((?:\\\n|.)*)/gm;
  const anyOf = (...patterns) => new RegExp(patterns.map((pattern) => pattern.source).join("|"), "giu");
  const SHARED = [
    /(?<comment>--.*|\/\*[^]*?(?:\*\/|(?![^])))/,
    /(?<string>'(?:[^']|'')*'?)/,
    /(?<command>(?<![^\s;])\.[a-z_]\w*)/,
    /(?<meta>(?<!:):\w+|\{\{\s*\w+\s*\}\})/,
    /(?<number>\d+\.?\d*(?:e[+-]?\d+)?)/,
    /(?<word>[\p{L}_][\p{L}\w]*)/,
    /"[^"]*"?|[^\s\w]/,
  ];
  // As in the parser, `--word` is an option from a dot command to the next semicolon, and elsewhere a comment.
  const IN_STATEMENT = anyOf(...SHARED);
  const IN_DOT_COMMAND = anyOf(/(?<option>(?<!\S)--[a-z][\w\-]*)/, ...SHARED);
  const COLORS = {
    comment: "var(--jp-mirror-editor-comment-color)",
    string: "var(--jp-mirror-editor-string-color)",
    meta: "var(--jp-mirror-editor-meta-color)",
    command: "var(--jp-mirror-editor-meta-color)",
    option: "var(--jp-mirror-editor-meta-color)",
    number: "var(--jp-mirror-editor-number-color)",
    keyword: "var(--jp-mirror-editor-keyword-color)",
    plain: "var(--jp-content-font-color1)",
  };

  function* tokens(text) {
    for (const magic of text.matchAll(MAGICS)) {
      const body = magic[1] ?? magic[2];
      const start = magic.index + magic[0].length - body.length;
      let [pattern, position] = [IN_STATEMENT, 0];
      while (true) {
        pattern.lastIndex = position;
        const token = pattern.exec(body);
        if (!token) break;
        position = pattern.lastIndex;
        let kind = Object.keys(token.groups).find((name) => token.groups[name]) ?? "plain";
        if (kind === "word") kind = KEYWORDS.has(token[0].toUpperCase()) ? "keyword" : "plain";
        if (kind === "command") pattern = IN_DOT_COMMAND;
        if (token[0] === ";") pattern = IN_STATEMENT;
        yield [kind, start + token.index, start + position];
      }
    }
  }

  function highlighter({ Decoration, EditorView }) {
    // The cell is still parsed as Python, so these styles must win over Python's, inside or outside them.
    const rules = Object.entries(COLORS).map(([kind, color]) => [
      `.bql-${kind}, .bql-${kind} *`,
      {
        color: `${color} !important`,
        fontWeight: `${kind === "keyword" ? "bold" : "normal"} !important`,
        fontStyle: `${kind === "comment" ? "italic" : "normal"} !important`,
      },
    ]);
    const marks = ({ doc }) =>
      Array.from(tokens(doc.toString()), ([kind, from, to]) => Decoration.mark({ class: `bql-${kind}` }).range(from, to));
    return [
      EditorView.baseTheme(Object.fromEntries(rules)),
      EditorView.decorations.compute(["doc"], (state) => Decoration.set(marks(state))),
    ];
  }

  let shared;
  const load = async (name) => (await Object.values(shared[name])[0].get())();

  (window._JUPYTERLAB ??= {}).bayesloom = {
    init(scope) {
      shared = scope;
    },
    async get() {
      const [lab, view] = await Promise.all([load("@jupyterlab/codemirror"), load("@codemirror/view")]);
      const extension = highlighter(view);
      const plugin = {
        id: "bayesloom:highlight",
        autoStart: true,
        requires: [lab.IEditorExtensionRegistry],
        activate: (_, registry) =>
          registry.addExtension({
            name: "bayesloom:highlight",
            factory: () => lab.EditorExtensionRegistry.createImmutableExtension(extension),
          }),
      };
      return () => ({ __esModule: true, default: plugin });
    },
  };
})();
