# Turns abi.tsv into a C program. Most facts are checked as it compiles. When it runs, it checks
# that each call and macro reaches its own slot, with its arguments in order.
# With api=1.2 the calls are left out, since they translate their arguments.

function holds(condition) {
	printf "_Static_assert(%s, \"abi.tsv:%d\");\n", condition, FNR
}

function same_type(a, b) {
	holds("__builtin_types_compatible_p(__typeof__(" a "), __typeof__(" b "))")
}

function check(condition) {
	checks = checks "\tCHECK(" condition ");\n"
}

function aggregate(type) {
	return type ~ /^DAT_(CONTEXT|DTO_COOKIE|RMR_COOKIE|REGION_DESCRIPTION|OS_WAIT_PROXY_AGENT)$/
}

# The arguments of a call, each after the first being its own position.
function arguments(call, first,    types, count, i, list) {
	count = split(parameters[call], types, ", ")
	list = first
	for (i = 2; i <= count; i++)
		list = list ", (" types[i] ")" (aggregate(types[i]) ? "{ 0 }" : i)
	return list
}

function define_slot(call, number,    types, count, i, list, test) {
	count = split(parameters[call], types, ", ")
	for (i = 1; i <= count; i++) {
		list = list (i > 1 ? ", " : "") types[i] " a" i
		if (!aggregate(types[i]))
			test = test (i > 1 ? " && (uintptr_t)a" i " == " i : "a1 == &object")
	}
	printf "static DAT_RETURN slot_%s(%s) { return %s ? %d : 1; }\n", call, list, test, number
	setup = setup "\ttable." call "_func = slot_" call ";\n"
}

function check_call(call, number,    kind, subtype) {
	kind = parameters[call]
	sub(/,.*/, "", kind)
	gsub(/^DAT_|_?HANDLE$/, "", kind)
	subtype = "DAT_INVALID_HANDLE" (kind == "" ? "1" : kind == "EVD" ? "_EVD_REQUEST" : "_" kind)
	if (kind == "IA" || kind == "")
		check("dat_" call "(" arguments(call, "ia") ") == " number)
	if (kind == "IA")
		check("dat_" call "(" arguments(call, "&object") ") == BAD(" subtype ")")
	else
		check("dat_" call "(" arguments(call, "&object") ") == " number)
	if (kind != "IA" && kind != "")
		check("dat_" call "(" arguments(call, "ia") ") == BAD(" subtype ")")
	check("dat_" call "(" arguments(call, "NULL") ") == BAD(" subtype ")")
	check("dat_" call "(" arguments(call, "(DAT_HANDLE)65535") ") == BAD(" subtype ")")
}

BEGIN {
	FS = "\t"
	print "#include " (api == "1.2" ? "<dat/dat_registry.h>" : "\"abi.h\"")
	print "#include \"abi_check.h\""
}

$1 == "typedef" { same_type($2, $3) }
$1 == "size" { holds("sizeof(" $2 ") == " $3 " && _Alignof(" $2 ") == " $4) }
$1 == "enumerator" { holds("(long long)" $2 " == " $3 "LL") }
$1 == "string" { check("strcmp(" $2 ", \"" $3 "\") == 0") }
$1 == "alias" { check("strcmp(EXPANSION(" $2 "), EXPANSION(" $3 ")) == 0") }
$1 == "function" || $1 == "inline" { same_type($2, $3 " (" $4 ")") }
$1 ~ /^(defined|macro|alias|const|string)$/ { printf "#ifndef %s\n#error %s\n#endif\n", $2, $2 }

$1 == "const" {
	holds("sizeof(" $2 ") == sizeof(" $4 ")")
	check("(long long)" $2 " == " $3 "LL")
}

$1 == "member" {
	member = "((" $2 " *)0)->" $3
	holds("offsetof(" $2 ", " $3 ") == " $5 " && sizeof(" member ") == " $6)
	if ($4 != "union")
		same_type(member, $4)
}

$1 == "function" && $2 !~ /^dat_(ia_openv|ia_close|extension_op|strerror|registry_.*)$/ {
	call = substr($2, 5)
	parameters[call] = $4
	number[call] = FNR
}

$1 == "macro" && $4 ~ /_func$/ { macro_slot[$2] = substr($4, 1, length($4) - 5) }

# The extension macros are only called, on a function that returns the operation.
$1 == "macro" && $4 ~ /_OP$/ {
	list = "0"
	for (i = 1; i < $3; i++)
		list = list ", 0"
	operations = operations "\tCHECK(" $2 "(" list ") == " $4 ");\n"
}

END {
	if (api == "1.2") {
		print "int main(void)\n{\n" checks "\treturn verdict();\n}"
		exit
	}
	for (call in parameters) {
		define_slot(call, number[call])
		check_call(call, number[call])
	}
	for (name in macro_slot)
		if (macro_slot[name] in parameters)
			check(name "(" arguments(macro_slot[name], "&object") ") == " number[macro_slot[name]])
	print "int main(void)\n{\n\tDAT_IA_HANDLE ia = open_table();\n" setup checks
	print "#define dat_extension_op operation_of\n" operations
	print "\treturn finish(ia);\n}"
}
