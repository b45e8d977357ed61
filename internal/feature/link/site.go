package link

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nextid-project/nextid/internal/command"
)

// A Site is where short URLs live, and what they may lead to.
type Site struct {
	base               string // ends with a slash, or is empty
	origin, pathPrefix string
	isAssumed          bool
	schemes            []string
}

// NewSite takes the start of short URLs, which may be empty, and the schemes to allow besides http and https.
// If the base is only assumed, other servers may write short URLs differently.
func NewSite(baseURL string, isAssumed bool, schemes []string) (Site, error) {
	s := Site{isAssumed: isAssumed, schemes: append([]string{"http", "https"}, schemes...)}
	if at := slices.IndexFunc(s.schemes, func(scheme string) bool { return !isScheme(scheme) }); at >= 0 {
		return s, fmt.Errorf("link-schemes takes names such as mailto, not %.40q", s.schemes[at])
	}
	if baseURL == "" {
		return s, nil
	}
	base, err := parseAddress(baseURL)
	if err == nil && (!base.isWeb() || base.user != "" || strings.ContainsAny(base.rest, "?#")) {
		err = errors.New("it must be like https://sho.rt or https://example.com/s, with no user, query or fragment")
	}
	if err != nil {
		return s, fmt.Errorf("link-base-url: %w", err)
	}
	s.base, s.origin, s.pathPrefix = strings.TrimRight(base.String(), "/")+"/", base.origin(), base.path()+"/"
	return s, nil
}

func (s Site) holds(a address) bool {
	return s.base != "" && a.isWeb() && a.origin() == s.origin && strings.HasPrefix(a.path()+"/", s.pathPrefix)
}

// target checks the URL that a link is to lead to, and returns it as it is stored.
func (s Site) target(text string) (string, error) {
	a, err := parseAddress(text)
	switch {
	case err != nil:
		return "", err
	case slices.Contains(s.schemes, a.scheme):
	case a.isHostAndPort():
		return "", errNoScheme
	default:
		return "", fmt.Errorf("the scheme '%s' is not allowed; --link-schemes can add to http and https",
			command.Excerpt([]byte(a.scheme)))
	}
	if s.holds(a) {
		return "", errors.New("the URL is on this server's own short domain, which could make a loop")
	}
	return a.String(), nil
}

// isHostAndPort reports whether what was read as a scheme is more likely a host, as in localhost:3000.
func (a address) isHostAndPort() bool {
	startsWithDigit := a.rest != "" && isDigit(a.rest[0])
	return strings.Contains(a.scheme, ".") || startsWithDigit && a.scheme != "tel" && a.scheme != "sms"
}

// keyInPath takes a path with or without the base URL's own, which a proxy may have removed.
func (s Site) keyInPath(path string) string {
	return strings.Trim(strings.TrimPrefix(strings.TrimSuffix(decodePath(path), "/"), s.pathPrefix), "/")
}

var hostAndSlash = regexp.MustCompile(
	`^(?i:[^/]+\.(\pL[\pL\pM]+|xn--[^/.]+)\.?|localhost|\d+(\.\d+){3}|[^/]*:[^/]*)/`)

// StartsWithHost tells a short URL that lacks its scheme, such as bit.ly/abc, from a key, such as docs/start or
// v1.2/notes.
func StartsWithHost(text string) bool { return hostAndSlash.MatchString(text) }

// keyIn takes a key, a path or a short URL. What it returns may still be no key.
func (s Site) keyIn(text string) (string, error) {
	text = trim(text)
	if !strings.Contains(text, "/") {
		return decodePath(text), nil
	}
	isURL := strings.Contains(text, "://") || StartsWithHost(strings.TrimLeft(text, "/"))
	if !isURL && !s.startsWithOwnHost(text) {
		if text[0] == '/' {
			return s.keyInPath(text), nil
		}
		return decodePath(strings.TrimSuffix(text, "/")), nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	a, err := parseAddress(text)
	// Each server of a cluster assumes its own address.
	mayBePeers := s.isAssumed && a.isWeb() &&
		(a.host == "localhost" || strings.HasPrefix(a.host, "[") || endsInNumber(a.host))
	switch {
	case err == nil && (s.holds(a) || mayBePeers):
		return strings.TrimPrefix(a.path(), cmp.Or(s.pathPrefix, "/")), nil
	case s.base == "":
		return "", errors.New("that starts with a host's name, which a key cannot, " +
			"and a whole short URL needs --link-base-url")
	}
	return "", fmt.Errorf("that is neither a key nor a short URL of this server's, which start with %s", s.base)
}

// startsWithOwnHost is for a host with no dot, as in go/docs.
func (s Site) startsWithOwnHost(text string) bool {
	a, err := parseAddress("http://" + text)
	return err == nil && s.holds(a)
}
