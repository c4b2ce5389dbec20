// Formats and parses numbers. Pure functions, with no DOM access.
"use strict";

const RELATIVE_TOLERANCE = 1e-6; // Rewards are float32, so smaller relative differences are rounding.

function formatWith(value, options) {
  const size = Math.abs(value);
  const isExtreme = size >= 1e9 || (size > 0 && size < 1e-5);
  const format = { signDisplay: "negative", notation: isExtreme ? "scientific" : "standard", ...options };
  return value.toLocaleString("en-US", format).replace("E", "e").replace(/^-/, "−");
}

const formatNumber = (value, digits = 3) => formatWith(value, { maximumSignificantDigits: digits });
const formatCount = (count, noun) => `${formatWith(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatPercentage = (fraction) => `${formatNumber(100 * fraction)}%`;
const appendUnit = (text, { unit }) => (unit ? `${text} ${unit}` : text);

// Rounds to a hundredth of the order of magnitude of `range.span`, so that points are distinguishable.
function formatValue(value, range) {
  const exponent = Math.floor(Math.log10(range.span)) - 2;
  const digits = Math.floor(Math.log10(Math.abs(value))) - exponent + 1;
  if (digits < 1) return "0";
  const digitCount = Math.min(digits, 15);
  return formatWith(value, { minimumSignificantDigits: digitCount, maximumSignificantDigits: digitCount, trailingZeroDisplay: "stripIfInteger" });
}

// Like `formatValue`, but keeps a digit of a small difference, whose sign matters.
function formatDifference(difference, range) {
  const text = formatValue(difference, range);
  return text === "0" && Math.abs(difference) > RELATIVE_TOLERANCE * range.span ? formatNumber(difference, 1) : text;
}

function formatInterval(interval, range, format = formatValue) {
  const [lowText, highText] = interval.map((end) => format(end, range));
  return lowText === highText ? lowText : `${lowText} to ${highText}`;
}

// Returns { value }, { error }, or {} for empty text. The decimal separator is a point or a comma.
function parseNumber(input) {
  let text = input.trim().replace(/^[−–]/, "-");
  if (text === "") return {};
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text)) {
    return { error: `“${input}” is ambiguous. Type ${text.replace(",", "")} or ${text.replace(",", ".")}.` };
  }
  const hasDigitGroups = /^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(text);
  text = hasDigitGroups ? text.replaceAll(",", "") : text.replace(",", ".");
  const isValid = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text) && Number.isFinite(Number(text));
  return isValid ? { value: Number(text) } : { error: `“${input}” is not a number. Type one such as -0.9 or 120.` };
}
