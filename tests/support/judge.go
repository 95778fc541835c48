// Makes chains from a seed, and prints each with Go's own verdict, as one JSON object to a line.
package main

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	crand "crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"math/big"
	"math/rand"
	"net"
	"os"
	"runtime"
	"strconv"
	"time"
)

var (
	dice = rand.New(rand.NewSource(1))
	now  = time.Unix(1800000000, 0).UTC()
	keys []crypto.Signer
)

type made struct {
	template *x509.Certificate
	key      crypto.Signer
	der      []byte
}

func pick[T any](choices ...T) T { return choices[dice.Intn(len(choices))] }

func rarely() bool { return dice.Intn(14) == 0 }

func issue(name string, isCA bool, key crypto.Signer, parent *made) *made {
	t := &x509.Certificate{
		SerialNumber: big.NewInt(dice.Int63()), Subject: pkix.Name{CommonName: name},
		NotBefore: now.Add(-time.Hour), NotAfter: now.Add(time.Hour),
		IsCA: isCA && !rarely(), BasicConstraintsValid: !rarely(), MaxPathLen: -1,
	}
	if rarely() {
		t.NotAfter = now.Add(pick(-time.Second, 0))
	} else if rarely() {
		t.NotBefore = now.Add(pick(time.Second, 0))
	}
	if rarely() {
		t.KeyUsage = pick(x509.KeyUsageCertSign, x509.KeyUsageDigitalSignature)
	}
	if !isCA || rarely() {
		t.ExtKeyUsage = pick([]x509.ExtKeyUsage{}, []x509.ExtKeyUsage{0}, []x509.ExtKeyUsage{1}, []x509.ExtKeyUsage{2}, []x509.ExtKeyUsage{1, 2}, []x509.ExtKeyUsage{3})
	}
	if !isCA && !rarely() {
		t.DNSNames = []string{pick("a.example", "a.example", "*.example", "A.EXAMPLE", "b.example", "10.0.0.1")}
		t.IPAddresses = pick(nil, []net.IP{net.ParseIP("10.0.0.1")}, []net.IP{net.ParseIP("fd00::1"), net.ParseIP("10.0.0.2")})
	}
	if t.IsCA && rarely() {
		t.MaxPathLen, t.MaxPathLenZero = 0, true
	}
	if isCA && rarely() {
		t.PermittedDNSDomains = []string{pick("example", ".example", "other")}
	}
	if rarely() && rarely() {
		t.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{1, 2, 3}, Critical: true, Value: []byte{5, 0}}}
	}
	own := &made{template: t, key: key}
	if parent == nil {
		parent = own
	}
	if _, isRSA := parent.key.(*rsa.PrivateKey); isRSA {
		t.SignatureAlgorithm = pick(x509.SHA256WithRSA, x509.SHA256WithRSA, x509.SHA512WithRSA, x509.SHA256WithRSAPSS, x509.SHA1WithRSA)
	}
	der, err := x509.CreateCertificate(crand.Reader, t, parent.template, key.Public(), parent.key)
	if err != nil {
		return issue(name, isCA, key, map[bool]*made{false: parent}[parent == own])
	}
	own.der = der
	return own
}

func pool(all [][]byte) *x509.CertPool {
	certs := x509.NewCertPool()
	for _, der := range all {
		if cert, err := x509.ParseCertificate(der); err == nil {
			certs.AddCert(cert)
		}
	}
	return certs
}

func main() {
	count, _ := strconv.Atoi(os.Args[1])
	for _, curve := range []elliptic.Curve{elliptic.P256(), elliptic.P256(), elliptic.P256(), elliptic.P256(), elliptic.P384()} {
		key, _ := ecdsa.GenerateKey(curve, crand.Reader)
		keys = append(keys, key)
	}
	_, edwards, _ := ed25519.GenerateKey(crand.Reader)
	big, _ := rsa.GenerateKey(crand.Reader, 2048)
	keys = append(keys, edwards, edwards, big)
	for ; count > 0; count-- {
		root := issue("root", true, pick(keys...), nil)
		roots, chain, issuer := [][]byte{root.der}, [][]byte{}, root
		if dice.Intn(4) == 0 {
			namesake := issue(pick("root", "other"), true, pick(keys...), nil)
			roots = pick([][]byte{namesake.der}, [][]byte{namesake.der, root.der}, [][]byte{root.der, namesake.der})
		}
		for depth := pick(0, 0, 1, 2); depth > 0; depth-- {
			issuer = issue("middle"+strconv.Itoa(depth), true, pick(keys...), issuer)
			if !rarely() {
				chain = append([][]byte{issuer.der}, chain...)
			}
		}
		leaf := issue(pick("leaf", "a.example"), false, pick(keys...), issuer)
		if rarely() {
			roots = append(roots, leaf.der)
		}
		host := pick("", "", "a.example", "a.example", "A.example.", "x.a.example", "10.0.0.1", "fd00::1")
		usage := map[bool]x509.ExtKeyUsage{true: x509.ExtKeyUsageClientAuth, false: x509.ExtKeyUsageServerAuth}[host == ""]
		cert, err := x509.ParseCertificate(leaf.der)
		if err == nil {
			options := x509.VerifyOptions{DNSName: host, Roots: pool(roots), Intermediates: pool(chain), CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{usage}}
			_, err = cert.Verify(options)
		}
		verdict := ""
		if err != nil {
			verdict = err.Error()
		}
		json.NewEncoder(os.Stdout).Encode(map[string]any{"go": runtime.Version(), "chain": append([][]byte{leaf.der}, chain...), "roots": roots, "host": host, "error": verdict})
	}
}
