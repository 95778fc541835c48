package main

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// judge gives one case in four to a real handshake, which also shows the alert that a refused client gets.
func judge(c testCase) map[string]any {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(c.roots))
	var refusal, alert error
	if dice.Intn(4) == 0 {
		refusal, alert = handshake(c, roots)
	} else {
		refusal = verify(c, roots)
	}
	result := map[string]any{"go": runtime.Version(), "chain": c.chain, "roots": c.roots, "host": c.host, "error": ""}
	if refusal != nil {
		words := refusal.Error()
		if strings.HasPrefix(words, "tls: failed to ") {
			_, words, _ = strings.Cut(words[len("tls: "):], ": ")
		}
		result["error"] = words
	}
	if alert != nil && c.host == "" {
		result["alert"] = strings.TrimPrefix(alert.Error(), "remote error: tls: ")
	}
	return result
}

func verify(c testCase, roots *x509.CertPool) error {
	options := x509.VerifyOptions{DNSName: c.host, Roots: roots, Intermediates: x509.NewCertPool(), CurrentTime: now}
	if c.host == "" {
		options.KeyUsages = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	}
	var leaf *x509.Certificate
	for _, der := range c.chain {
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return err
		} else if leaf == nil {
			leaf = cert
		} else {
			options.Intermediates.AddCert(cert)
		}
	}
	_, err := leaf.Verify(options)
	return err
}

// handshake returns the error of the end that verifies, then that of the end that presents.
func handshake(c testCase, roots *x509.CertPool) (error, error) {
	sockets := must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0))
	open := func(socket int) net.Conn {
		file := os.NewFile(uintptr(socket), "")
		defer file.Close()
		return must(net.FileConn(file))
	}
	presented, clock := tls.Certificate{Certificate: c.chain, PrivateKey: c.key}, func() time.Time { return now }
	server := &tls.Config{Time: clock, Certificates: []tls.Certificate{presented}, MaxVersion: pick[uint16](tls.VersionTLS12, tls.VersionTLS13)}
	client := &tls.Config{Time: clock, ServerName: c.host, RootCAs: roots}
	if c.host == "" {
		server.Certificates, server.ClientAuth, server.ClientCAs = []tls.Certificate{soundServer}, tls.RequireAndVerifyClientCert, roots
		client.InsecureSkipVerify = true
		client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &presented, nil }
	}
	answering, dialling, ofServer := tls.Server(open(sockets[0]), server), tls.Client(open(sockets[1]), client), make(chan error)
	defer answering.Close()
	defer dialling.Close()
	go func() {
		_, err := answering.Write([]byte{0})
		ofServer <- err
	}()
	// Under TLS 1.3 a refused client learns of it only when it reads.
	_, ofClient := dialling.Read([]byte{0})
	if c.host == "" {
		return <-ofServer, ofClient
	}
	return ofClient, <-ofServer
}
