// Package transport carries requests over HTTP, with certificates and a token that follow their
// files. It follows no redirect and uses no proxy.
package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"flakelease/internal/wire"
)

const (
	connectTimeout = 3 * time.Second
	// This is long enough to hear a coordinator say that it has no quorum. The keepers ask
	// elsewhere sooner.
	requestTimeout = 6 * time.Second
	// This is below the server's, so that a request does not race the closing of its connection.
	idleTimeout = 45 * time.Second
	// This is far more than any lease takes. It bounds what a server that is not ours can make us hold.
	maxAnswerBytes = 1 << 20
)

// Credentials say whom a client trusts, and how it proves who it is. Each may be empty.
type Credentials struct {
	CAFile, Token, TokenFile string
}

// Client is a pool of connections. Any goroutine may use it.
type Client struct {
	pool  *watched[http.Transport]
	token *watched[string]
}

// New reads the files of credentials. It logs later changes to them.
func New(credentials Credentials, log *slog.Logger) (*Client, error) {
	token, err := watchToken(credentials, log)
	if err != nil {
		return nil, err
	}
	if credentials.CAFile == "" {
		return &Client{fixed(newPool(nil)), token}, nil
	}
	var previous *http.Transport
	pool, err := watch("CA file", credentials.CAFile, log, func(text string) (*http.Transport, error) {
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM([]byte(text)) {
			return nil, errors.New("it holds no certificate in PEM form")
		}
		if previous != nil {
			previous.CloseIdleConnections()
		}
		previous = newPool(roots)
		return previous, nil
	})
	return &Client{pool, token}, err
}

// newPool trusts roots, or the system's authorities if that is nil.
func newPool(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    connectTimeout,
		IdleConnTimeout:        idleTimeout,
		MaxIdleConnsPerHost:    8,
		MaxResponseHeaderBytes: maxAnswerBytes,
		DisableCompression:     true,
	}
}

// Close closes the connections that are not in use.
func (c *Client) Close() { c.pool.value.Load().CloseIdleConnections() }

// Send posts to an endpoint, and waits for the answer. A retry gives up its connection afterwards:
// a TCP balancer chooses a node once for each connection, and that node may be the trouble.
func (c *Client) Send(ctx context.Context, endpoint string, post wire.Post, isRetry bool) wire.Answer {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer, err := c.exchange(ctx, endpoint, post, isRetry)
	answer.Server = endpoint
	if err != nil {
		answer.Lost = explain(endpoint, err)
	}
	return answer
}

func (c *Client) exchange(ctx context.Context, endpoint string, post wire.Post, isRetry bool) (wire.Answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint+post.Path, bytes.NewReader(post.Body))
	if err != nil {
		return wire.Answer{}, err
	}
	request.Close = isRetry
	request.Header.Set("Content-Type", "application/json")
	if post.Evidence != "" {
		request.Header.Set(wire.EvidenceHeader, post.Evidence)
	}
	if token := c.token.get(); token != nil {
		request.Header.Set("Authorization", "Bearer "+*token)
	}
	response, err := c.pool.get().RoundTrip(request)
	if err != nil {
		return wire.Answer{}, err
	}
	defer response.Body.Close()
	answer := wire.Answer{Status: response.StatusCode, Stamp: wire.Stamp(response.Header.Get(wire.StampHeader))}
	if strings.ContainsFunc(string(answer.Stamp), func(c rune) bool { return c > '~' }) {
		answer.Stamp = ""
	}
	answer.Body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	return answer, err
}

// explain names the cause, and the next step after the TLS failures that people meet first.
func explain(endpoint string, err error) *wire.Failure {
	const cannotConnect = "cannot connect to %s: %v%s"
	var dial *net.OpError
	switch {
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return wire.Failf(wire.Unreachable, cannotConnect, endpoint, err,
			"; give the CA file that signed the server's certificate")
	case errors.As(err, new(tls.RecordHeaderError)):
		return wire.Failf(wire.Unreachable, cannotConnect, endpoint, err,
			"; the server does not speak TLS, so use http://")
	case strings.Contains(err.Error(), "tls: certificate required"):
		return wire.Failf(wire.Unreachable, cannotConnect, endpoint, err,
			"; this is a peer port, so use the node's client port")
	case errors.As(err, &dial) && dial.Op == "dial":
		return wire.Failf(wire.Unreachable, cannotConnect, endpoint, dial.Err, "")
	case errors.Is(err, context.DeadlineExceeded):
		return wire.Failf(wire.Unreachable, "%s did not answer in time", endpoint)
	}
	return wire.Failf(wire.Unreachable, "no answer from %s: %v", endpoint, err)
}
