// The code for the selected point. commands.py has quoted every path and name for each language.
"use strict";

const getLimitKeyword = ({ sign }) => (sign > 0 ? "at_least" : "at_most");
const getGoalKeyword = ({ sign }) => (sign > 0 ? "maximize" : "minimize");

// One dict argument for each keyword. `entries` are { objective, code }.
function formatPythonDicts(entries, getKeyword) {
  return Object.entries(Object.groupBy(entries, ({ objective }) => getKeyword(objective))).map(([keyword, group]) =>
    `${keyword}={${group.map(({ objective, code }) => `${objective.pythonName}: ${code}`).join(", ")}}`);
}

function formatPythonLimits(limits) {
  const entries = limits.map(({ objective, value, probability }) =>
    ({ objective, code: probability === null ? value : `steelyard.Limit(${value}, probability=${probability})` }));
  return formatPythonDicts(entries, getLimitKeyword);
}

function formatPythonGoal(prices) {
  const entries = objectives.map((objective) => ({ objective, code: Number(prices[objective.index].toPrecision(6)) }));
  return formatPythonDicts(entries.filter(({ code }) => code > 0), getGoalKeyword);
}

function formatPythonPick(run, goalArguments, limits) {
  const pickArguments = [...goalArguments, ...formatPythonLimits(limits), ...run.code.pythonPickArguments];
  return [
    "import steelyard",
    "",
    `run = steelyard.load_run(${run.code.pythonLoadArguments})`,
    "choice = run.front.pick(",
    ...pickArguments.map((argument) => `    ${argument},`),
    ")",
    "print(choice)",
  ].join("\n");
}

function formatShellPick({ run, weights }, limits) {
  const limitOptions = limits.map(({ objective, value, probability }) =>
    `--${getLimitKeyword(objective).replace("_", "-")} ${objective.shellName}=${value}${probability === null ? "" : `@${probability}`}`);
  return [run.code.shellPick, `--weights ${weights.join(",")}`, ...limitOptions].join(" ");
}

function formatController({ run, weights }) {
  const maskParameter = run.code.hasActionMasks ? ", action_mask" : "";
  return [
    "import steelyard",
    "",
    `policy = steelyard.load(${run.code.pythonPath})`,
    "policy.reset()  # at the start of each episode",
    "",
    `def choose_action(observation${maskParameter}):`,
    `    return policy.act(observation, [${weights.join(", ")}]${maskParameter})`,
  ].join("\n");
}

function showCodeBlock(id, code) {
  query(id).hidden = !code;
  query(`${id} pre`).textContent = code ?? "";
}

function showCode(selected, mixture, { limits }) {
  const run = (selected ?? mixture)?.run;
  query("#usage").hidden = !run;
  query("#missing-env").hidden = !run || run.code.hasEnv;
  // `pick` raises for a limit that the point violates.
  const keptLimits = selected ? limits.filter((limit) => getLimitStatus(selected, limit) !== "violated") : limits;
  query("#omitted-limits").hidden = keptLimits.length === limits.length;
  showCodeBlock("#python-code", selected && formatPythonPick(run, [`weights=[${selected.weights.join(", ")}]`], keptLimits));
  showCodeBlock("#shell-code", selected && formatShellPick(selected, keptLimits));
  showCodeBlock("#controller-code", selected && formatController(selected));
  showCodeBlock("#mixture-code", mixture && formatPythonPick(mixture.run, [...formatPythonGoal(mixture.goal), "mix=True"], limits));
}
