package transport

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
)

var errNotAToken = errors.New("a token is one word of printable ASCII")

// watchToken gives the bearer token, which is nil if there is none.
func watchToken(credentials Credentials, log *slog.Logger) (*watched[string], error) {
	// An empty value is what an unset variable leaves in a template.
	switch token := strings.TrimSpace(credentials.Token); {
	case token != "" && credentials.TokenFile != "":
		return nil, errors.New("give a token or a token file, not both")
	case credentials.TokenFile != "":
		return watch("token file", credentials.TokenFile, log, tokenInFile)
	case token != "":
		checked, err := checkToken(token)
		return fixed(checked), err
	}
	return fixed[string](nil), nil
}

// tokenInFile finds the one token in a file, in which # starts a comment.
func tokenInFile(text string) (*string, error) {
	var lines [][]string
	for _, line := range strings.Split(text, "\n") {
		words := strings.Fields(line)
		if comment := slices.IndexFunc(words, func(word string) bool { return word[0] == '#' }); comment >= 0 {
			words = words[:comment]
		}
		if len(words) > 0 {
			lines = append(lines, words)
		}
	}
	switch {
	case len(lines) == 0:
		return nil, errors.New("it holds no token")
	case len(lines) > 1:
		return nil, errors.New("it holds several lines; give a file with one token")
	case len(lines[0]) > 2:
		return nil, errNotAToken
	}
	// A line cut from the server's file still has its role in front.
	return checkToken(lines[0][len(lines[0])-1])
}

func checkToken(token string) (*string, error) {
	if strings.ContainsFunc(token, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return nil, errNotAToken
	}
	return &token, nil
}
