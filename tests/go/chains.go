package main

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	crand "crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"math/rand"
	"strings"
	"time"
)

var (
	dice        = rand.New(rand.NewSource(1))
	now         = time.Unix(1800000000, 0).UTC()
	keys        []crypto.Signer
	soundServer tls.Certificate
)

type testCase struct {
	chain [][]byte
	key   crypto.Signer
	roots string
	// Empty for a client.
	host string
}

func pick[T any](choices ...T) T { return choices[dice.Intn(len(choices))] }

func sometimes() bool { return dice.Intn(5) == 0 }

func rarely() bool { return dice.Intn(25) == 0 }

func hardlyEver() bool { return dice.Intn(120) == 0 }

// Ed25519 and P-256 are the quick ones, so there are most of them.
func makeKeys() {
	for i := 0; i < 10; i++ {
		_, edwards, _ := ed25519.GenerateKey(crand.Reader)
		keys = append(keys, edwards, must(ecdsa.GenerateKey(elliptic.P256(), crand.Reader)))
	}
	keys = append(keys, must(ecdsa.GenerateKey(elliptic.P384(), crand.Reader)), must(ecdsa.GenerateKey(elliptic.P521(), crand.Reader)))
	keys = append(keys, must(rsa.GenerateKey(crand.Reader, 2048)), must(rsa.GenerateKey(crand.Reader, 2048)), must(rsa.GenerateKey(crand.Reader, 1024)))
	plain := &x509.Certificate{SerialNumber: big.NewInt(1)}
	soundServer = tls.Certificate{Certificate: [][]byte{must(x509.CreateCertificate(crand.Reader, plain, plain, keys[1].Public(), keys[1]))}, PrivateKey: keys[1]}
}

func newCase() testCase {
	root := newParty("root")
	roots, chain, issuer := [][]byte{certify(root, root, true)}, [][]byte{}, root
	if sometimes() {
		// The same CA once more, or a stranger, perhaps of the same name.
		other := pick(root, party{root.name, pick(keys...)}, newParty("other"))
		der := certify(other, other, true)
		roots = pick([][]byte{der}, [][]byte{der, roots[0]}, [][]byte{roots[0], der}, [][]byte{roots[0], der, roots[0]})
		if dice.Intn(2) == 0 {
			chain = append(chain, certify(root, other, true))
		}
		if sometimes() {
			chain = append(chain, certify(other, root, true))
		}
	}
	for depth := pick(0, 0, 0, 1, 1, 2); depth > 0; depth-- {
		middle := newParty(pick("middle", "middle", "lower", "root"))
		for copies := pick(1, 1, 1, 1, 1, 1, 0, 2); copies > 0; copies-- {
			chain = append(chain, certify(middle, pick(issuer, issuer, issuer, root), true))
		}
		issuer = middle
	}
	leaf := newParty(pick("leaf", "a.example", "10.0.0.1"))
	if rarely() {
		issuer = leaf
	}
	if sometimes() {
		chain = append(chain, roots[0])
	}
	dice.Shuffle(len(chain), func(i, j int) { chain[i], chain[j] = chain[j], chain[i] })
	chain = append([][]byte{certify(leaf, issuer, rarely())}, chain...)
	if rarely() {
		roots = append(roots, pick(chain...))
	}
	host := pick("", "", "", "", "a.example", "a.example", "a.example", "10.0.0.1", pick("A.example.", "x.a.example", "fd00::1", "a_b.example", "a"))
	return testCase{chain, leaf.key, bundle(roots), host}
}

// bundle writes a CA file as people do.
func bundle(roots [][]byte) (text string) {
	for _, der := range roots {
		block := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
		if rarely() {
			block = pick(
				strings.ReplaceAll(block, "\n", "\r\n"), strings.ReplaceAll(block, "\n", " \t\n"), strings.ReplaceAll(block, "\n", "\n\n"),
				"subject=CN = a\n"+block+"the end\n", "\ufeff"+block, " "+block, strings.TrimSpace(block), block[:100]+"\n",
				strings.ReplaceAll(block, "CERTIFICATE", "TRUSTED CERTIFICATE"), strings.Replace(block, "\nM", "\n!", 1),
			)
		}
		text += block
	}
	return text
}
