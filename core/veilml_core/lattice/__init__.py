"""Shares of products by Ring-LWE, in one message each way (Baum and others, ePrint 2020/970).

Polynomials are in Z_q[X] / (X^N + 1) with q = 2^Q, values are modulo 2^w, and D = 2^(Q - w).

    encrypting side   holds v_j   sends b_j = a_j s + e_j + D v_j, and b_0 = a_0 s + e_0
    digesting side    holds m_j   sends d = sum(a_j m_j) + a_0 u + e'

Their shares, -s d and sum(b_j m_j) + b_0 u, add up to D sum(v_j m_j) and a little noise. Nothing is ever
decrypted. Two rules keep it private: no pair of an a and an s encrypts twice, and no u serves twice.
"""
