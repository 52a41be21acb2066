// A query is what the page prints: words, numbers with or without commas, "M=384", "1 thread", "1.184 ms".
// A row matches if it meets every term. A number never matches a part of another number.
const NUMBER = /^[+-]?\d[\d,]*(\.\d+)?%?$/;
const MICROSECONDS = { "μs": 1, us: 1, ms: 1e3, s: 1e6 };
const plain = (text) => text.normalize("NFKC").toLowerCase();
const bare = (text) => text.replaceAll(",", "");
const literal = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");

function searcher({ headings, numeric, rows, values, constants }) {
  const titles = [...headings, ...Object.keys(constants)].map(plain);
  const names = titles.map((title) => title.replace(/ \(.*\)$/, "").replaceAll("_", " "));
  const cells = rows.map((row) => [...row, ...Object.values(constants)].map(plain));
  const texts = cells.map((row) => row.map((cell) => (NUMBER.test(cell) ? bare(cell) : cell)).join("\n"));
  const byLength = [...names].sort((a, b) => b.length - a.length);
  const pair = new RegExp(
    `(?<![^\\s,|(])(${byLength.map((name) => literal(name).replaceAll(" ", "[ _]")).join("|")})\\s*=\\s*(\\S+)`, "g");

  function contains(term) {
    const before = /^\d|=/.test(term) ? "(?<![\\w.])" : "";
    const after = /\d$/.test(term) ? "(?!\\d)" : "";
    const pattern = new RegExp(before + literal(term) + after);
    return (row) => pattern.test(texts[row]);
  }

  function equals(column, value) {
    const wanted = bare(value);
    const figure = NUMBER.test(value) ? parseFloat(wanted) : NaN;
    return (row) => {
      const cell = bare(cells[row][column]);
      return cell === wanted || cell.split(" ")[0] === wanted || (NUMBER.test(cell) && parseFloat(cell) === figure);
    };
  }

  function takes(figure, scale) {
    const step = 10 ** -(figure.split(".")[1]?.length ?? 0);
    const near = (value) => value !== null && Math.abs(value / scale - parseFloat(bare(figure))) <= step / 2;
    const columns = titles.flatMap((title, column) => (numeric[column] && title.endsWith("(μs)") ? [column] : []));
    return (row) => columns.some((column) => near(values[column][row]));
  }

  // A number and the word after it, where they belong together.
  function counted(figure, word) {
    if (Object.hasOwn(MICROSECONDS, word)) {
      const [timed, written] = [takes(figure, MICROSECONDS[word]), contains(`${figure} ${word}`)];
      return (row) => timed(row) || written(row);
    }
    const column = names.findIndex((name) => name === word || name === `${word}s`);
    if (column >= 0) return equals(column, figure);
    const anyFigure = new RegExp(`\\d ${literal(word)}`);
    return texts.some((text) => anyFigure.test(text)) ? contains(`${figure} ${word}`) : null;
  }

  function single(word) {
    if (NUMBER.test(word)) {
      const [asTyped, asNumber] = [contains(word), contains(bare(word))];
      return (row) => asTyped(row) || asNumber(row);
    }
    const whole = contains(word);
    return word.includes("=") || rows.some((_, row) => whole(row)) ? whole : (row) => texts[row].includes(word);
  }

  return (query) => {
    const terms = [];
    const rest = plain(query).replaceAll("`", " ").replace(pair, (_, name, value) => {
      terms.push(equals(names.indexOf(name.replaceAll("_", " ")), value.replace(/[,;:)]+$/, "")));
      return " ";
    });
    const words = rest.split(/\s+/).map((word) => word.replace(/^["(]+|[",;:)|]+$/g, "")).filter(Boolean);
    while (words.length) {
      const word = words.shift();
      const together = NUMBER.test(word) && words.length && !NUMBER.test(words[0]) && counted(word, words[0]);
      if (together) words.shift();
      terms.push(together || single(word));
    }
    return (row) => terms.every((term) => term(row));
  };
}
