# What the generators of pages share. They take -v folder=OUTPUT -v version=VERSION, in POSIX awk.

function stop(message) {
  print "cannot make the manual: " message > "/dev/stderr"
  stopped = 1
  exit 1
}

function trim(text) {
  gsub(/^[ \t\n]+|[ \t\n]+$/, "", text)
  return text
}

# Text that roff prints as it is, so that it can be searched for and pasted into a shell.
function escape(text,    result, at, character) {
  result = text ~ /^\./ ? "\\&" : ""
  for (at = 1; at <= length(text); ++at) {
    character = substr(text, at, 1)
    if (character == "\\") character = "\\e"
    else if (character == "-") character = "\\-"
    else if (character == "'") character = "\\(aq"
    else if (character == "\"") character = "\\(dq"
    result = result character
  }
  return result
}

function bold(text) { return "\\fB" escape(text) "\\fR" }
function italic(text) { return "\\fI" escape(text) "\\fR" }
function put(line) { print line > page }
function heading(title) { put(".SH " title) }

# It has no date, so that equal sources give equal pages.
function begin_page(name, section, summary) {
  close(page)
  page = folder "/" name "." section
  put(".TH " escape(toupper(name)) " " section " \"\" \"rdmapin " version "\" \"rdmapin manual\"")
  put(".nh\n.ad l")
  heading("NAME")
  sub(/\.$/, "", summary)
  put(escape(name) " \\- " escape(tolower(substr(summary, 1, 1)) substr(summary, 2)))
}
