# This file holds a language model and its runtimes. `unzip -l` lists the rest.
# The script copies this machine's runtime to a cache folder once, and starts it.
mkb_fail() { printf '%s: %s\n' "$0" "$1" >&2; exit 1; }
mkb_pick() { mkb_skip=$1 mkb_count=$2 mkb_size=$3 mkb_sum=$4; }
case $(uname -sm) in
@CASES@
*) mkb_fail "this bundle is for @TARGETS@, and has no runtime for $(uname -sm)" ;;
esac
for mkb_root in "${MKBUNDLE_CACHE:-${XDG_CACHE_HOME:-${HOME:-/dev/null}/.cache}/mkbundle}" "${TMPDIR:-/tmp}/mkbundle-${UID:-$(id -u)}"; do
	[ -d "$mkb_root/runtimes" ] || (umask 077 && mkdir -p "$mkb_root/runtimes") 2>/dev/null
	# Whoever else owns the folder, or a link to it, could swap the program.
	[ -O "$mkb_root" ] && [ -O "$mkb_root/runtimes" ] || continue
	case $mkb_root in "${TMPDIR:-/tmp}"/mkbundle-*) [ ! -L "$mkb_root" ] || continue ;; esac
	mkb_copy=$mkb_root/runtimes/$mkb_sum
	if [ ! -f "$mkb_copy" ]; then
		(dd if="$0" bs=@BLOCK@ skip="$mkb_skip" count="$mkb_count" | head -c "$mkb_size" >"$mkb_copy.$$") 2>/dev/null ||
			{ rm -f "$mkb_copy.$$"; continue; }
		case $( (sha256sum || shasum -a 256) <"$mkb_copy.$$" 2>/dev/null) in
		"$mkb_sum"*) chmod 700 "$mkb_copy.$$" && mv -f "$mkb_copy.$$" "$mkb_copy" ;;
		'') rm -f "$mkb_copy.$$"; mkb_fail 'sha256sum or shasum is needed to unpack the runtime' ;;
		*) rm -f "$mkb_copy.$$"; mkb_fail 'the bundle is truncated or damaged; copy or download it again' ;;
		esac
	fi
	[ -x "$mkb_copy" ] && exec "$mkb_copy" @FLAG@ "$0" "$@"
done
mkb_fail 'found no folder to unpack the runtime in; set MKBUNDLE_CACHE to one of your own that allows programs'
