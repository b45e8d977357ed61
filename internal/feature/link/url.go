package link

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/nextid-project/nextid/internal/command"
)

const longestURL = 8 << 10

var (
	errNoScheme = errors.New("the URL has no scheme; start it with https:// or http://")
	errTooLong  = fmt.Errorf("a URL may have at most %d bytes, once it is percent-encoded", longestURL)
)

// browserHosts reads a host as browsers do, which is less strictly than DNS.
var browserHosts = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.Transitional(false),
	idna.StrictDomainName(false), idna.CheckHyphens(false))

// An address is a URL in parts. Outside the web, all that follows the scheme is its rest.
type address struct{ scheme, user, host, port, rest string }

func (a address) isWeb() bool { return a.scheme == "http" || a.scheme == "https" }

func (a address) String() string {
	if !a.isWeb() {
		return a.scheme + ":" + a.rest
	}
	return a.scheme + "://" + a.user + a.host + a.port + a.rest
}

// trim also drops the invisible characters that come with a paste.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' })
}

// parseAddress changes only what a header could not carry, and what a browser would read the same anyway.
func parseAddress(text string) (a address, err error) {
	text = trim(text)
	switch {
	case len(text) > longestURL:
		return a, errTooLong
	case !utf8.ValidString(text):
		return a, errors.New("the URL is not UTF-8 text")
	case strings.ContainsFunc(text, unicode.IsControl):
		return a, errors.New("the URL has a control character, such as a tab or a line break")
	}
	scheme, rest, found := strings.Cut(text, ":")
	if !found || !isScheme(scheme) {
		return a, errNoScheme
	}
	a.scheme = strings.ToLower(scheme)
	if a.isWeb() {
		rest = strings.TrimLeft(forwardSlashes(rest), "/") // A browser takes any number.
		end := strings.IndexAny(rest, "/?#")
		if end < 0 {
			end = len(rest)
		}
		err, rest = a.setAuthority(rest[:end]), rest[end:]
	}
	a.rest = escape(rest)
	if err == nil && len(a.String()) > longestURL {
		err = errTooLong
	}
	return a, err
}

// forwardSlashes does as a browser does. Other clients would find another host in http://a\@b.
func forwardSlashes(text string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	end := strings.IndexAny(text+"?", "?#")
	return strings.ReplaceAll(text[:end], `\`, "/") + text[end:]
}

func isScheme(text string) bool {
	for i, c := range []byte(text) {
		if !isLetter(c) && (i == 0 || !isDigit(c) && !strings.ContainsRune("+-.", rune(c))) {
			return false
		}
	}
	return text != ""
}

func (a *address) setAuthority(authority string) (err error) {
	at := strings.LastIndexByte(authority, '@')
	a.user, authority = escape(authority[:at+1]), authority[at+1:]
	if colon := strings.LastIndexByte(authority, ':'); colon > strings.LastIndexByte(authority, ']') {
		authority, a.port = authority[:colon], authority[colon:]
		if _, err := strconv.ParseUint(a.port[1:], 10, 16); err != nil && a.port != ":" {
			return fmt.Errorf("the URL's port must be a number up to 65535, not '%s'",
				command.Excerpt([]byte(a.port[1:])))
		}
	}
	if a.host, err = asciiHost(authority); err != nil {
		return fmt.Errorf("the URL's host '%s' %w", command.Excerpt([]byte(authority)), err)
	}
	return nil
}

func asciiHost(host string) (string, error) {
	const longestHost = 1024 // before punycode, whose cost is quadratic
	if inner, isIPv6 := strings.CutPrefix(host, "["); isIPv6 {
		ip, err := netip.ParseAddr(strings.TrimSuffix(inner, "]"))
		if err != nil || !ip.Is6() || ip.Zone() != "" || !strings.HasSuffix(inner, "]") {
			return "", errors.New("is not an IPv6 address")
		}
		return strings.ToLower(host), nil
	}
	host, err := url.PathUnescape(host)
	if err == nil && len(host) <= longestHost && utf8.ValidString(host) && !isPlainHost(host) {
		host, err = browserHosts.ToASCII(host)
	}
	switch {
	case host == "" && err == nil:
		return "", errors.New("is empty")
	case err != nil || len(host) > longestHost || strings.ContainsFunc(host, isBarredFromHosts):
		return "", errors.New("is not a valid name")
	case endsInNumber(host):
		if _, err := netip.ParseAddr(host); err != nil {
			return "", errors.New("is neither a name nor an IPv4 address of four decimal numbers")
		}
	}
	return host, nil
}

// isPlainHost reports whether a host is already as a browser would spell it. Most are, and so need no Unicode
// tables.
func isPlainHost(host string) bool {
	needsMapping := func(r rune) bool { return r > 'z' || 'A' <= r && r <= 'Z' }
	return !strings.ContainsFunc(host, needsMapping) && !strings.Contains(host, "xn--")
}

func isBarredFromHosts(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`#%/:<>?@[\]^|`, r)
}

// endsInNumber is how a browser tells an IPv4 address, which it would also take in octal, in hex or in fewer parts.
func endsInNumber(host string) bool {
	host = strings.TrimSuffix(host, ".")
	label := host[strings.LastIndexByte(host, '.')+1:]
	if digits, isHex := strings.CutPrefix(label, "0x"); isHex {
		return strings.Trim(digits, "0123456789abcdef") == ""
	}
	return label != "" && strings.Trim(label, "0123456789") == ""
}

// escape percent-encodes spaces and all that is not ASCII. It leaves % alone, so nothing is encoded twice.
func escape(text string) string {
	const hex = "0123456789ABCDEF"
	if !strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || r >= utf8.RuneSelf }) {
		return text
	}
	var escaped []byte
	for _, c := range []byte(text) {
		if c == ' ' || c >= utf8.RuneSelf {
			escaped = append(escaped, '%', hex[c>>4], hex[c&15])
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

// origin is the same for a site's http and https addresses.
func (a address) origin() string {
	port := strings.TrimLeft(a.port, ":0")
	if port == "80" || port == "443" {
		port = ""
	}
	host := strings.TrimSuffix(a.host, ".")
	if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil && ip.IsLoopback() {
		host = "localhost"
	} else if err == nil {
		host = ip.String()
	}
	return host + ":" + port
}

// path is where a browser would go, less any slash at the end.
func (a address) path() string {
	raw := a.rest[:strings.IndexAny(a.rest+"?", "?#")]
	var segments []string
	for segment := range strings.SplitSeq(decodePath(raw), "/") {
		if segment == ".." {
			segments = segments[:max(0, len(segments)-1)]
		} else if segment != "." && segment != "" {
			segments = append(segments, "/"+segment)
		}
	}
	return strings.Join(segments, "")
}
