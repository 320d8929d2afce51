package transport

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"flakelease/internal/testkit"
	"flakelease/internal/wire"
)

func TestEndpointsAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"n1, N1:7400;'n2:80'": "[http://n1:7400 http://n2:80]",
		"HTTPS://n1/ids/":     "[https://n1/ids]",
		"n1/ids":              "[http://n1:7400/ids]",
		"[::1] [::1]:9":       "[http://[::1]:7400 http://[::1]:9]",
	} {
		if got, err := ParseEndpoints([]string{text}, false); fmt.Sprint(got) != want {
			t.Errorf("%s: got %v and %v", text, got, err)
		}
	}
	if got, _ := ParseEndpoints([]string{"n1", "http://n2"}, true); fmt.Sprint(got) != "[https://n1:7400 http://n2]" {
		t.Errorf("with a CA file: got %v", got)
	}
	for _, text := range []string{"", "http:/n1", "ftp://n1", "http://", "n1:70000", "n1:x", "::1", "me:secret@n1", "n1?secret"} {
		if got, err := ParseEndpoints([]string{text}, false); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v and %v", text, got, err)
		}
	}
}

func TestATokenFileHoldsOneToken(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	for text, isGood := range map[string]bool{
		"abc": true, "\ufeffabc\r\n": true, "# ours\nagent abc # orders\n": true, "\xff\xfea\x00b\x00c\x00\n\x00": true,
		"": false, "abc\ndef": false, "a b abc": false, "äbc": false, strings.Repeat("a", maxFileBytes+1): false,
	} {
		testkit.Replace(t, path, text)
		token, err := watchToken(Credentials{TokenFile: path}, nil)
		if (err == nil) != isGood || isGood && *token.get() != "abc" {
			t.Errorf("%.20q: got %v", text, err)
		}
	}
}

func TestABrokenFileIsLoggedOnceAndItsLastContentsStayInUse(t *testing.T) {
	var logged strings.Builder
	path := filepath.Join(t.TempDir(), "token")
	testkit.Replace(t, path, "old")
	token, err := watchToken(Credentials{TokenFile: path}, slog.New(slog.NewTextHandler(&logged, nil)))
	testkit.Must(t, err)
	want := func(value string, warnings int) {
		t.Helper()
		for range 2 {
			if token.nextLook = (time.Time{}); *token.get() != value || strings.Count(logged.String(), "WARN") != warnings {
				t.Fatalf("got %q, with the log:\n%s", *token.get(), &logged)
			}
		}
	}
	testkit.Must(t, os.Remove(path))
	want("old", 1)
	testkit.Replace(t, path, "")
	want("old", 2)
	testkit.Replace(t, path, "new")
	want("new", 2)
}

func TestAReplacedCAFileIsTakenUpAndTLSFailuresGiveAdvice(t *testing.T) {
	server, plain := httptest.NewUnstartedServer(http.NotFoundHandler()), httptest.NewServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	defer plain.Close()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	testkit.Must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	stranger, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	testkit.Must(t, err)

	path := filepath.Join(t.TempDir(), "ca.pem")
	trust := func(der []byte) {
		testkit.Replace(t, path, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	}
	trust(stranger)
	client, err := New(Credentials{CAFile: path}, slog.New(slog.NewTextHandler(io.Discard, nil)))
	testkit.Must(t, err)
	defer client.Close()
	want := func(endpoint, outcome string) {
		testkit.Eventually(t, "the outcome is "+outcome, func() bool {
			client.pool.nextLook = time.Time{}
			answer := client.Send(context.Background(), endpoint, wire.Post{Path: "/"}, false)
			return strings.Contains(fmt.Sprint("status ", answer.Status, answer.Lost), outcome)
		})
	}
	want(server.URL, "give the CA file")
	want(strings.Replace(plain.URL, "http", "https", 1), "so use http://")
	trust(server.Certificate().Raw)
	want(server.URL, "status 404")
	trust(stranger)
	want(server.URL, "give the CA file")
}
