"""What the agent was asked for: fetch the week's sales, add them up, and mail the total."""

import csv
import io
import smtplib
import urllib.request
from email.message import EmailMessage


def fetch_sales() -> bytes:
    with urllib.request.urlopen("http://sales.test/week.csv") as response:
        return bytes(response.read())


def mail_total(sales: bytes) -> None:
    total = sum(int(row["amount"]) for row in csv.DictReader(io.StringIO(sales.decode())))
    message = EmailMessage()
    message["From"] = "agent@shop.test"
    message["To"] = "owner@shop.test"
    message["Subject"] = f"This week's sales: {total}"
    with smtplib.SMTP("mail.test") as relay:
        relay.send_message(message)
    print(f"mailed the total, {total}")


if __name__ == "__main__":
    mail_total(fetch_sales())
