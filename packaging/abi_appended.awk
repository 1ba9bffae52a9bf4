# Reads two of abidw's files, the recorded and the new, and prints the new one without the fields
# that were appended to structs that may grow. All that abidiff then finds in a struct is a break.
# Its own suppression for appended fields would also hide other changes in the same struct.
#
# A field put into the old padding stays: an old program may have left anything there.

function attribute(name) {
  if (!match($0, " " name "='[^']*'")) return ""
  return substr($0, RSTART + length(name) + 3, RLENGTH - length(name) - 4)
}

/<class-decl / { struct = attribute("name") }

NR == FNR {
  if (/<class-decl /) size[struct] = attribute("size-in-bits")
  # The library allocates the diagnosis, so it needs no size.
  if (/<var-decl name='struct_size'/ || struct == "rdmapin_diagnosis") may_grow[struct] = 1
  next
}

/<class-decl / && struct in may_grow && attribute("size-in-bits") + 0 > size[struct] + 0 {
  sub(/size-in-bits='[0-9]+'/, "size-in-bits='" size[struct] "'")
}

/<data-member / && struct in may_grow {
  appended = attribute("layout-offset-in-bits") + 0 >= size[struct] + 0
}

!appended { print }

/<\/data-member>/ { appended = 0 }
