package transport

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// defaultPort is a coordinator's, for an address that has neither a scheme nor a port.
const defaultPort = ":7400"

// ParseEndpoints reads a list whose items may each hold several addresses, between commas or spaces.
// It gives base URLs with no trailing slash, and drops repeats. An address with no scheme is https
// if useTLS is set, and else http.
func ParseEndpoints(items []string, useTLS bool) (endpoints []string, err error) {
	isSeparator := func(c rune) bool { return c == ',' || c == ';' || unicode.IsSpace(c) }
	for _, text := range strings.FieldsFunc(strings.Join(items, ","), isSeparator) {
		text = strings.Trim(text, `"'`)
		if strings.ContainsAny(text, "@?#") {
			// It is not quoted, since these parts are where people put passwords.
			return nil, errors.New("an endpoint takes no user, password, query or fragment; give a token separately")
		}
		endpoint, err := parseEndpoint(text, useTLS)
		if err != nil {
			return nil, fmt.Errorf("%q is not an endpoint: %v; write it like http://127.0.0.1:7400", text, err)
		}
		if !slices.Contains(endpoints, endpoint) {
			endpoints = append(endpoints, endpoint)
		}
	}
	if len(endpoints) == 0 {
		return nil, errors.New("no endpoint is given; name one like 127.0.0.1:7400")
	}
	return endpoints, nil
}

func parseEndpoint(text string, useTLS bool) (string, error) {
	if !strings.Contains(text, "://") {
		host, path, _ := strings.Cut(text, "/")
		if strings.HasSuffix(host, ":") {
			return "", errors.New("a port or `//` must follow the colon")
		}
		if !strings.Contains(host, ":") || strings.HasSuffix(host, "]") {
			host += defaultPort
		}
		if text = "http://" + host + "/" + path; useTLS {
			text = "https://" + host + "/" + path
		}
	}
	parsed, err := url.Parse(text)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	_, err = strconv.ParseUint("0"+parsed.Port(), 10, 16)
	switch {
	case parsed.Scheme != "http" && parsed.Scheme != "https":
		return "", errors.New("the scheme must be http or https")
	case parsed.Hostname() == "":
		return "", errors.New("it has no host")
	case strings.Contains(parsed.Hostname(), ":") && parsed.Host[0] != '[':
		return "", errors.New("an IPv6 address needs brackets")
	case err != nil:
		return "", errors.New("the port is out of range")
	}
	parsed.Host = strings.ToLower(parsed.Host)
	return strings.TrimRight(parsed.String(), "/"), nil
}
