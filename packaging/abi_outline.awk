# Turns the C headers into a C file with their interface and nothing else: each function with an
# empty body, and a variable for each constant, since no function's type reaches those.

FNR == 1 { print "#include \"" FILENAME "\"" }

/^RDMAPIN_API / || in_prototype {
  in_prototype = !sub(/;$/, " { __builtin_trap(); }")
  print
}

/^enum / || in_enum {
  in_enum = $0 !~ /[}];$/
  for (rest = $0; match(rest, /(^ +|[{,] )RDMAPIN_[A-Z0-9_]+( =|,|$| +\/\*)/); ) {
    found = substr(rest, RSTART, RLENGTH)
    rest = substr(rest, RSTART + RLENGTH - 1)
    match(found, /RDMAPIN_[A-Z0-9_]+/)
    add_constant(substr(found, RSTART, RLENGTH))
  }
}

/^#define RDMAPIN_[A-Z0-9_]+ / && $2 != "RDMAPIN_API" { add_constant($2) }

# An enum of its own for each, because abidiff 2.2 overlooks changes to a value that repeats.
function add_constant(name) {
  printf "enum enum_%s { value_of_%s = (long long)%s } constant_%s;\n", name, name, name, name
}
