# Reads the C headers into calls (functions) and definitions (types and constants).
#
# A call's comment opens with a sentence that sums it up. A line that starts with "Returns" begins
# its return value, and one that starts like "-EBUSY: " begins an error.

function add_call(text,    name) {
  gsub(/[ \n]+/, " ", text)
  sub(/^RDMAPIN_API /, "", text)
  match(text, /rdmapin_[a-z0-9_]+\(/)
  name = substr(text, RSTART, RLENGTH - 1)
  if (comment == "") stop(name " has no comment in " FILENAME)
  calls[++call_count] = name
  prototype[name] = text
  call_comment[name] = comment
  header_of[name] = header
  group_of[name] = group
}

function add_definition(text,    rest, names) {
  if (text ~ /^typedef/) {
    match(text, /rdmapin_[a-z0-9_]+/)
    names = substr(text, RSTART, RLENGTH)
  } else {
    for (rest = text; match(rest, /RDMAPIN_[A-Z0-9_]+ [=A-Z0-9(]/); ) {
      names = names " " substr(rest, RSTART, RLENGTH - 2)
      rest = substr(rest, RSTART + RLENGTH)
    }
  }
  definition[++definition_count] = text
  definition_comment[definition_count] = comment
  defined_names[definition_count] = names
}

FNR == 1 {
  header = FILENAME
  sub(/.*\//, "", header)
  headers[++header_count] = header
  group = header
}

statement != "" || /^(RDMAPIN_API |typedef .*[{(]|enum .*[{])/ {
  statement = statement == "" ? $0 : statement "\n" $0
  if (statement ~ /^[^\n]*[{]/ ? $0 !~ /[}][a-z0-9_ ]*;$/ : $0 !~ /;$/) next
  if (statement ~ /^RDMAPIN_API/) add_call(statement)
  else add_definition(statement)
  statement = comment = ""
  next
}

/^#define RDMAPIN_[A-Z0-9_]+ / && $2 != "RDMAPIN_API" { add_definition($0) }

/^\/\* ---- / {
  group = header " " $0
  next
}

in_comment || /^\/\*/ {
  if (!in_comment) comment = ""
  in_comment = !sub(/ *\*\/$/, "")
  sub(/^(\/\*| \*) ?/, "")
  comment = comment == "" ? $0 : comment "\n" $0
  if (!in_comment && !(header in introduction)) introduction[header] = comment
  next
}

{ comment = "" }
