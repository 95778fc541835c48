// The other side of the differential tests. It has no go.mod, so that each toolchain keeps its own GODEBUG defaults.
//
//	chains COUNT    makes chains from a seed, and prints each with Go's verdict
//	describe FILE…  prints what Go reads from each certificate
//	serve FOLDER    answers as every webhook and aggregated API, with the pair in FOLDER/NAMESPACE.pem
//	dial            reads "ADDRESS FILE" lines, and prints whether etcd answers that client
package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	out := json.NewEncoder(os.Stdout)
	switch os.Args[1] {
	case "chains":
		makeKeys()
		for left := must(strconv.Atoi(os.Args[2])); left > 0; left-- {
			out.Encode(judge(newCase()))
		}
	case "describe":
		for _, file := range os.Args[2:] {
			out.Encode(describe(file))
		}
	case "serve":
		panic(serve(os.Args[2]))
	case "dial":
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			address, file, _ := strings.Cut(lines.Text(), " ")
			fmt.Println(dial(address, file))
		}
	}
}

func describe(file string) map[string]any {
	block, _ := pem.Decode(must(os.ReadFile(file)))
	cert := must(x509.ParseCertificate(block.Bytes))
	names := append([]string{}, cert.DNSNames...)
	for _, ip := range cert.IPAddresses {
		names = append(names, ip.String())
	}
	labels := map[string]string{"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.10": "O", "2.5.4.11": "OU"}
	subject, issuer := map[string][]any{}, map[string][]any{}
	for _, part := range cert.Subject.Names {
		subject[labels[part.Type.String()]] = append(subject[labels[part.Type.String()]], part.Value)
	}
	for _, part := range cert.Issuer.Names {
		issuer[labels[part.Type.String()]] = append(issuer[labels[part.Type.String()]], part.Value)
	}
	delete(subject, "")
	delete(issuer, "")
	roots := x509.NewCertPool()
	roots.AddCert(cert)
	allows := func(usage x509.ExtKeyUsage) bool {
		_, err := cert.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: cert.NotBefore, KeyUsages: []x509.ExtKeyUsage{usage}})
		return err == nil
	}
	return map[string]any{
		"file": file, "subject_parts": subject, "issuer_parts": issuer, "serial": cert.SerialNumber.String(), "names": names,
		"not_before": cert.NotBefore, "not_after": cert.NotAfter, "is_ca": cert.IsCA,
		"signature_algorithm": cert.SignatureAlgorithm.String(), "usages": len(cert.ExtKeyUsage) + len(cert.UnknownExtKeyUsage),
		"allows_clients": allows(x509.ExtKeyUsageClientAuth),
	}
}

// Like etcd's own client, it sends its certificate whatever CAs the server names.
func dial(address, file string) string {
	pair := must(tls.LoadX509KeyPair(file, file))
	config := &tls.Config{
		InsecureSkipVerify:   true,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}, Timeout: time.Minute}
	reply, err := client.Get("https://" + address + "/version")
	if err != nil {
		return "fails " + err.Error()
	}
	reply.Body.Close()
	return "ok"
}
